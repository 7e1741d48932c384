//! The methods of float vectors, matrices and quaternions.

use umbel_lang::{half::f16, prelude::*, untyped::elimination};

use crate::{Function, Scalars, Table, methods};

pub fn add(table: &mut Table) {
    for add in [vectors::<f32>, vectors::<f64>, vectors::<f16>, matrices::<f32>, matrices::<f64>, matrices::<f16>] {
        add(table);
    }
    for add in [quaternions::<f32>, quaternions::<f64>, quaternions::<f16>] {
        add(table);
    }
}

fn vectors<T: Real>(table: &mut Table) {
    macro_rules! sizes {
        ($($vector:ty),*) => {$(
            methods! { table, "", $vector:
                length(v: $vector) distance(v: $vector, other: $vector) normalize(v: $vector) normalize_or_zero(v: $vector)
                face_forward(v: $vector, incident: $vector, reference: $vector) reflect(v: $vector, normal: $vector)
                refract(v: $vector, normal: $vector, eta: Scalar<T>)
            }
        )*};
    }
    sizes!(Vector2<T>, Vector3<T>, Vector4<T>);
}

fn matrices<T: Real>(table: &mut Table) {
    macro_rules! sizes {
        ($($matrix:ty),*) => {$(
            methods!(table, "", $matrix: determinant(m: $matrix) inverse(m: $matrix));
        )*};
    }
    sizes!(Matrix2<T>, Matrix3<T>, Matrix4<T>);
    macro_rules! decompositions {
        ($($matrix:ty),*) => {$(
            methods!(table, "", $matrix: svd(m: $matrix) polar(m: $matrix) symmetric_eigen(m: $matrix));
            table.add("map_singular_values", |m: $matrix, f: Function<Scalar<T>, Scalar<T>>| {
                m.map_singular_values(|value| f.call(value))
            });
            table.add("map_eigenvalues", |m: $matrix, f: Function<Scalar<T>, Scalar<T>>| {
                m.map_eigenvalues(|value| f.call(value))
            });
        )*};
    }
    decompositions!(Matrix2<T>, Matrix3<T>);
    methods!(table, "", Matrix2<T>: from_angle(angle: Scalar<T>) from_mat3(m: Matrix3<T>));
    methods!(table, "", Matrix3<T>: from_mat4(m: Matrix4<T>) from_quat(q: Quaternion<T>));
    methods! { table, "Matrix4.", Matrix4<T>:
        from_mat3(m: Matrix3<T>) transform_point3(m: Matrix4<T>, point: Vector3<T>)
        transform_vector3(m: Matrix4<T>, vector: Vector3<T>)
    }
    table.add("Matrix.determinant", |m: Scalars<T>| elimination::determinant(&m.0));
    table.add("Matrix.solve", |m: Scalars<T>, right: Scalars<T>| Scalars(elimination::solve(&m.0, right.0)));
}

fn quaternions<T: Real>(table: &mut Table) {
    type Q<T> = Quaternion<T>;
    methods! { table, "Quaternion.", Q<T>:
        from_axis_angle(axis: Vector3<T>, angle: Scalar<T>) from_scaled_axis(vector: Vector3<T>)
        from_rotation_x(angle: Scalar<T>) from_rotation_y(angle: Scalar<T>) from_rotation_z(angle: Scalar<T>)
        from_rotation_arc(from: Vector3<T>, to: Vector3<T>) from_mat3(rotation: Matrix3<T>) to_axis_angle(q: Q<T>)
        to_scaled_axis(q: Q<T>) conjugate(q: Q<T>) inverse(q: Q<T>) dot(q: Q<T>, other: Q<T>) length_squared(q: Q<T>)
        length(q: Q<T>) normalize(q: Q<T>) angle_between(q: Q<T>, other: Q<T>) lerp(q: Q<T>, end: Q<T>, t: Scalar<T>)
        slerp(q: Q<T>, end: Q<T>, t: Scalar<T>)
    }
    table.add("Quaternion.compose", |left: Q<T>, right: Q<T>| left * right);
    table.add("Quaternion.rotate", |rotation: Q<T>, vector: Vector3<T>| rotation * vector);
}
