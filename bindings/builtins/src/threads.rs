//! A thread's position, and warps. A front end takes a larger value through a warp one scalar at a time.

use umbel_lang::{Bits, half::f16, prelude::*};

use crate::Table;

macro_rules! functions {
    ($table:ident: $($function:ident($($name:ident: $parameter:ty),*))*) => {$(
        $table.add(stringify!($function), |$($name: $parameter),*| $function($($name),*));
    )*};
}

pub fn add(table: &mut Table) {
    functions! { table:
        dispatch_id() dispatch_size() block_id() thread_id() block_count() thread_index() warp_id() lane_id() warp_size()
        barrier() warp_ballot(condition: Bool) warp_elect()
    }
    table.add("block_size", || block_size().lift());
    macro_rules! types {
        ($($class:ident: $($ty:ty)*;)*) => { $($($class::<$ty>(table);)*)* };
    }
    types! {
        any: bool i32 f32 u32 i64 u64 i16 u16 i8 u8 f64 f16;
        number: i32 f32 u32 i64 u64 i16 u16 i8 u8 f64 f16;
        bits: bool i32 u32 i64 u64 i16 u16 i8 u8;
    }
}

fn any<T: Primitive>(table: &mut Table) {
    functions! { table:
        warp_first(x: Scalar<T>) warp_shuffle(x: Scalar<T>, lane: UInt) warp_shuffle_xor(x: Scalar<T>, mask: UInt)
        warp_shuffle_up(x: Scalar<T>, distance: UInt) warp_shuffle_down(x: Scalar<T>, distance: UInt)
    }
}

fn number<T: Number>(table: &mut Table) {
    functions! { table:
        warp_sum(x: Scalar<T>) warp_product(x: Scalar<T>) warp_min(x: Scalar<T>) warp_max(x: Scalar<T>)
        warp_prefix_sum(x: Scalar<T>) warp_prefix_product(x: Scalar<T>)
    }
}

fn bits<T: Bits>(table: &mut Table) {
    functions!(table: warp_and(x: Scalar<T>) warp_or(x: Scalar<T>) warp_xor(x: Scalar<T>));
}
