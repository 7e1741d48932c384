//! A Windows program that compiles HLSL with `dxcompiler.dll` as wgpu does. Its input is the name and then the text of
//! each file, each ending in a zero byte. It has no standard library, so that it links with no Windows SDK.

#![no_std]
#![no_main]

use core::{
    ffi::{c_char, c_void},
    mem::transmute,
    ptr::{null, null_mut},
};

/// A COM object: a pointer to its table of methods.
type Object = *mut *const *const c_void;

#[repr(C)]
struct Guid(u32, u16, u16, [u8; 8]);

#[repr(C)]
struct Source(*const c_char, usize, u32);

const COMPILER: Guid = Guid(0x73e22d93, 0xe6ce, 0x47f3, 0xb5bff0664f39c1b0u64.to_be_bytes());
const I_COMPILER_3: Guid = Guid(0x228b4687, 0x5a6a, 0x4730, 0x900c9702b2203f54u64.to_be_bytes());
const I_RESULT: Guid = Guid(0x58346cda, 0xdde7, 0x4497, 0x94616f87af5e0659u64.to_be_bytes());
const ARGUMENTS: &str = "-E\0umbel\0-T\0cs_6_6\0-HV\02018\0-no-warnings\0-Ges\0";
const CAPACITY: usize = 1 << 29;
const UTF_8: u32 = 65001;

#[link(name = "dxcompiler", kind = "raw-dylib")]
unsafe extern "system" {
    fn DxcCreateInstance(class: &Guid, interface: &Guid, object: &mut Object) -> i32;
}

#[link(name = "msvcrt", kind = "raw-dylib")]
unsafe extern "C" {
    fn calloc(count: usize, size: usize) -> *mut c_char;
    fn _read(file: i32, buffer: *mut c_char, size: u32) -> i32;
    fn strlen(text: *const c_char) -> usize;
    fn printf(format: *const c_char, ...) -> i32;
    fn exit(status: i32) -> !;
}

/// Calls the method at this place in an object's table.
macro_rules! call {
    ($object:expr, $place:literal, ($($argument:expr => $ty:ty),*) -> $result:ty) => {
        transmute::<_, extern "system" fn(Object $(, $ty)*) -> $result>(*(*$object).add($place))($object $(, $argument)*)
    };
}

#[unsafe(no_mangle)]
extern "C" fn mainCRTStartup() -> ! {
    // SAFETY: the signatures and the places of the methods are those of `dxcapi.h`. The input ends in zeros.
    unsafe {
        let (mut input, mut len) = (calloc(CAPACITY + 2, 1), 0);
        while let count @ 1.. = _read(0, input.add(len), (CAPACITY - len) as u32) {
            len += count as usize;
        }
        let wide = calloc(ARGUMENTS.len(), 2).cast::<u16>();
        let (arguments, mut count, mut start) = (calloc(ARGUMENTS.len(), 8).cast::<*const u16>(), 0, 0);
        for (at, byte) in ARGUMENTS.bytes().enumerate() {
            *wide.add(at) = byte.into();
            if byte == 0 {
                *arguments.add(count) = wide.add(start);
                (count, start) = (count + 1, at + 1);
            }
        }
        let (mut compiler, mut compiled, mut failed) = (null_mut(), 0, 0);
        if len == CAPACITY || DxcCreateInstance(&COMPILER, &I_COMPILER_3, &mut compiler) < 0 {
            exit(2);
        }
        while *input != 0 {
            let (name, text) = (input, input.add(strlen(input) + 1));
            let source = Source(text, strlen(text), UTF_8);
            input = text.add(source.1 + 1);
            let (mut result, mut errors, mut status) = (null_mut(), null_mut(), -1);
            let compile = call!(compiler, 3, (
                &source => &Source, arguments => *mut *const u16, count as u32 => u32, null() => *const c_void,
                &I_RESULT => &Guid, &mut result => &mut Object
            ) -> i32);
            if compile < 0 {
                exit(2);
            }
            call!(result, 3, (&mut status => &mut i32) -> i32);
            if status < 0 {
                call!(result, 5, (&mut errors => &mut Object) -> i32);
                printf(c"%s:\n%s\n".as_ptr(), name, call!(errors, 3, () -> *const c_char));
                failed += 1;
            } else {
                compiled += 1;
            }
        }
        printf(c"DXC: %d compiled, %d failed\n".as_ptr(), compiled, failed);
        exit((failed > 0 || compiled == 0).into())
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: any program may exit.
    unsafe { exit(2) }
}
