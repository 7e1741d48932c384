//! The methods of images, byte buffers, bindless arrays and acceleration structures.
//!
//! A row named as a type makes one of a resource's [`Memory`]. An image always has four channels here, and the passes
//! drop those that are not used.

use umbel_lang::{Image, Resource, Texel, prelude::*, untyped::Memory};

use crate::{Opaque, Table, methods};

fn resource<R: Resource + 'static>(table: &mut Table, name: &str) {
    table.add(name, |memory: Opaque<Memory>| Opaque::new(R::new(*memory.get())));
}

/// Adds a row for each method of an opaque type. Each lists the types of its parameters after `self`.
#[macro_export]
macro_rules! opaque_methods {
    ($table:expr, $prefix:literal, $owner:ty: $($method:ident($($name:ident: $parameter:ty),*))*) => {$(
        $table.add(concat!($prefix, stringify!($method)), |this: $crate::Opaque<$owner>, $($name: $parameter),*| {
            this.get().$method($($name),*)
        });
    )*};
}

pub fn add(table: &mut Table) {
    images::<Float4>(table);
    images::<UInt4>(table);
    images::<Int4>(table);
    macro_rules! sampling {
        ($($image:ty, $at:ty;)*) => {$(
            opaque_methods! { table, "Image.", $image:
                sample(sampler: SamplerExpr, at: $at) sample_level(sampler: SamplerExpr, at: $at, level: Float)
                sample_grad(sampler: SamplerExpr, at: $at, dx: $at, dy: $at)
            }
        )*};
    }
    sampling!(Image2d<Float4>, Float2; Image3d<Float4>, Float3;);

    resource::<Bytes>(table, "Bytes");
    opaque_methods!(table, "Bytes.", Bytes: len());
    resource::<Bindless>(table, "Bindless");
    opaque_methods!(table, "Bindless.", Bindless: is_set(slot: UInt));

    resource::<Accel>(table, "Accel");
    opaque_methods!(table, "Accel.", Accel: closest_hit(ray: RayExpr, mask: UInt) any_hit(ray: RayExpr, mask: UInt));
    table
        .add("Accel.query", |scene: Opaque<Accel>, ray: RayExpr, mask: UInt| Opaque::new(scene.get().query(ray, mask)));
    table.add("Accel.query_any", |scene: Opaque<Accel>, ray: RayExpr, mask: UInt| {
        Opaque::new(scene.get().query_any(ray, mask))
    });
    opaque_methods!(table, "RayQuery.", RayQuery: proceed() candidate() object_ray() commit() commit_at(t: Float) hit());
    methods!(table, "Ray.", RayExpr: meet_plane(ray: RayExpr, a: Float3, b: Float3, c: Float3));
}

fn images<X: Texel>(table: &mut Table) {
    macro_rules! ranks {
        ($($rank:literal $at:ident $in_slot:ident;)*) => {$(
            resource::<Image<X, $rank>>(table, &format!("Image{}d<{}>", $rank, X::SCALAR));
            let name = format!("Bindless.Image{}d<{}>", $rank, X::SCALAR);
            table.add(&name, |array: Opaque<Bindless>, slot: UInt| Opaque::new(array.get().$in_slot::<X>(slot)));
            opaque_methods! { table, "Image.", Image<X, $rank>:
                read(at: $at) read_level(at: $at, level: UInt) write(at: $at, texel: X) levels() size()
            }
        )*};
    }
    ranks!(2 UInt2 image; 3 UInt3 image_3d;);
}
