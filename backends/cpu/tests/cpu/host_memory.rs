//! Kernels on the host's own memory, which has no padding.

use umbel_lang::prelude::*;

use crate::open;

/// Its loads of 12 bytes are vectors of 16.
#[kernel]
fn grow(points: &mut [Vec3], order: &[u32]) {
    let at = order[dispatch_id().x];
    points[at] = 2.0 * points[at];
}

#[test]
#[cfg(unix)]
fn slices_up_to_a_guard_page_are_never_left() {
    unsafe extern "C" {
        fn mprotect(start: *mut u8, size: usize, protection: i32) -> i32;
    }
    /// A multiple of every system's page.
    const SIZE: usize = 1 << 16;
    const LEN: usize = 70;
    let mut pages = memmap2::MmapMut::map_anon(2 * SIZE).unwrap();
    // SAFETY: the second half is never touched from here on.
    let floats = unsafe {
        assert_eq!(mprotect(pages.as_mut_ptr().add(SIZE), SIZE, 0), 0);
        std::slice::from_raw_parts_mut(pages.as_mut_ptr().cast::<f32>(), SIZE / 4)
    };
    let device = open("cpu", &[]).unwrap();
    let (grow, order) = (device.compile(grow).unwrap(), device.buffer_from(&Vec::from_iter(0..LEN as u32)).unwrap());
    for gap in 0..40 {
        floats.fill(1.0);
        let inside = floats.len() - gap - 3 * LEN..floats.len() - gap;
        let start = floats[inside.clone()].as_mut_ptr();
        // SAFETY: a `Vec3` is three floats.
        let points = unsafe { std::slice::from_raw_parts_mut(start.cast::<Vec3>(), LEN) };
        let native = device.with_slice_mut(points, |points| {
            grow.dispatch(LEN, points, &order).map(|()| points.native_handle().unwrap())
        });
        assert_eq!(native.unwrap().handle == start as u64, 4 * gap >= 64, "with {gap} floats to spare");
        assert!(floats.iter().enumerate().all(|(at, &x)| x == if inside.contains(&at) { 2.0 } else { 1.0 }));
    }
}

#[test]
fn a_panic_waits_for_the_work_before_the_slice_is_free() {
    let device = open("cpu", &[]).unwrap();
    let (grow, mut points) = (device.compile(grow).unwrap(), vec![Vec3::ONE; 100_000]);
    let order = device.buffer_from(&Vec::from_iter(0..100_000)).unwrap();
    let work = std::panic::AssertUnwindSafe(|| {
        device.with_slice_mut::<_, ()>(&mut points, |points| {
            (0..10).try_for_each(|_| grow.dispatch(100_000, points, &order))?;
            std::panic::resume_unwind(Box::new(()))
        })
    });
    assert!(std::panic::catch_unwind(work).is_err());
    assert!(points.iter().all(|&point| point == Vec3::splat(1024.0)));
}
