//! What crosses as MessagePack. These types repeat the contract's on purpose: their names are the ABI, and those may change.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use umbel_backend::{self as backend, DeviceInfo, DeviceKind, Error, ImageShape, Result, ShaderSource};
use umbel_ir::{FaultKind, Format, Gap, Kernel, Op, Scalar, Site, text};

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(message).expect("every message is plain data")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(misread)
}

/// The error for what the other side knows and this one does not.
pub fn misread(what: impl ToString) -> Error {
    Error::unsupported(format!(
        "the plugin and the program do not understand each other ({}); build both with one release of Umbel",
        what.to_string()
    ))
}

/// Formats and gaps go by their variants' names.
fn name(variant: impl Debug) -> String {
    format!("{variant:?}")
}

fn named<T: Copy + Debug>(all: &[T], wanted: &str) -> Result<T> {
    all.iter().copied().find(|known| name(known) == wanted).ok_or_else(|| misread(format!("`{wanted}` is unknown")))
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub selector: Option<String>,
    pub options: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub info: Info,
    pub target: Target,
    pub fingerprint: Option<String>,
    pub saved_code_tags: Vec<String>,
}

const KINDS: [(&str, DeviceKind); 5] = [
    ("interpreter", DeviceKind::Interpreter),
    ("software_gpu", DeviceKind::SoftwareGpu),
    ("cpu", DeviceKind::Cpu),
    ("integrated_gpu", DeviceKind::IntegratedGpu),
    ("discrete_gpu", DeviceKind::DiscreteGpu),
];

/// Defines a message that has some fields just as a type of the contract's does.
macro_rules! mirror {
    ($message:ident of $contract:ty { $($field:ident: $ty:ty,)* } $(and { $($own:ident: $own_ty:ty,)* })?) => {
        #[derive(Default, Serialize, Deserialize)]
        pub struct $message {
            $($field: $ty,)*
            $($($own: $own_ty,)*)?
        }

        impl $message {
            #[allow(clippy::needless_update, reason = "some have no field of their own")]
            fn mirroring(from: &$contract) -> Self {
                Self { $($field: from.$field.clone(),)* ..Self::default() }
            }

            fn mirror_into(&self, to: &mut $contract) {
                $(to.$field = self.$field.clone();)*
            }
        }
    };
}

mirror!(Limits of backend::Limits {
    buffer_size: u64,
    binding_size: u64,
    resources: u32,
    argument_size: u32,
    block_threads: u32,
    block_size: [u32; 3],
    shared_size: u32,
    local_size: u32,
    image_extent: u32,
});

mirror!(Info of DeviceInfo {
    name: String,
    memory: Option<u64>,
    processors: Option<u32>,
    warp_size: u32,
    memory_granularity: u64,
    properties: Vec<(String, String)>,
} and {
    selector: Option<String>,
    kind: String,
    limits: Limits,
});

impl Info {
    pub fn of(info: &DeviceInfo) -> Self {
        Self {
            selector: info.id.split_once(':').map(|(_, selector)| selector.into()),
            kind: KINDS.iter().find(|kind| kind.1 == info.kind).map_or("other", |kind| kind.0).into(),
            limits: Limits::mirroring(&info.limits),
            ..Self::mirroring(info)
        }
    }

    /// A plugin's devices go by the name of its file.
    pub fn of_family(&self, family: &str) -> DeviceInfo {
        let id = self.selector.as_ref().map_or(family.into(), |selector| format!("{family}:{selector}"));
        let kind = KINDS.iter().find(|kind| kind.0 == self.kind).map_or(DeviceKind::Interpreter, |kind| kind.1);
        let mut info = DeviceInfo::new(id, "", kind, 0);
        self.mirror_into(&mut info);
        self.limits.mirror_into(&mut info.limits);
        info
    }
}

mirror!(Target of umbel_ir::Target {
    interprets: bool,
    fuses_mul_add: bool,
    warp_size: Option<u32>,
    groups_by_buffer: bool,
} and {
    native: Vec<(String, String)>,
    native_fast: Vec<(String, String)>,
    gaps: Vec<String>,
});

impl Target {
    pub fn of(target: &umbel_ir::Target) -> Self {
        let names = |ops: &[(Op, Scalar)]| ops.iter().map(|(op, ty)| (op.name().into(), ty.name().into())).collect();
        Self {
            native: names(&target.native),
            native_fast: names(&target.native_fast),
            gaps: target.gaps.iter().map(name).collect(),
            ..Self::mirroring(target)
        }
    }

    /// An operation that this side does not know is in none of its kernels, but a gap that it cannot fill is an error.
    pub fn get(&self) -> Result<umbel_ir::Target> {
        let known = |(op, ty): &(String, String)| {
            let op = Op::ALL.iter().find(|known| known.name() == op)?;
            Some((*op, Scalar::ALL.into_iter().find(|known| known.name() == ty)?))
        };
        let mut target = umbel_ir::Target::default();
        self.mirror_into(&mut target);
        target.native = self.native.iter().filter_map(known).collect();
        target.native_fast = self.native_fast.iter().filter_map(known).collect();
        target.gaps = self.gaps.iter().map(|gap| named(Gap::ALL, gap)).collect::<Result<_>>()?;
        Ok(target)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Shape {
    format: String,
    rank: u8,
    extent: [u32; 3],
}

impl Shape {
    pub fn of(shape: ImageShape) -> Self {
        Self { format: name(shape.format), rank: shape.rank, extent: shape.extent }
    }

    pub fn get(&self) -> Result<ImageShape> {
        Ok(ImageShape { format: named(Format::ALL, &self.format)?, rank: self.rank, extent: self.extent })
    }
}

/// A shader's source goes in with its code and comes back whole with a fault, which may outlive the shader.
#[derive(Serialize, Deserialize)]
pub struct Source {
    /// A kernel with no code.
    declarations: String,
    axes: [u8; 3],
}

impl Source {
    pub fn of(source: &ShaderSource) -> Self {
        let ShaderSource { name, params, messages, positions, axes, .. } = source;
        let empty = Kernel::new(name, positions[0].clone());
        let kernel =
            Kernel { params: params.clone(), messages: messages.clone(), positions: positions.clone(), ..empty };
        Self { declarations: text::to_stored(&kernel), axes: *axes }
    }

    pub fn get(&self) -> Result<Arc<ShaderSource>> {
        let kernel = text::from_stored(self.declarations.as_bytes(), 0).map_err(misread)?;
        Ok(Arc::new(ShaderSource::new(&kernel, self.axes)))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Fault {
    source: Source,
    code: u32,
    site: u32,
    thread: [u32; 3],
    values: [u64; 2],
}

impl Fault {
    pub fn of(fault: backend::Fault) -> Self {
        let backend::Fault { source, kind, site, thread, values, .. } = fault;
        Self { source: Source::of(&source), code: kind.code(), site: site.0, thread, values }
    }

    pub fn get(self) -> Result<backend::Fault> {
        let Self { source, code, site, thread, values } = self;
        let kind = FaultKind::from_code(code).ok_or_else(|| misread(format!("a kernel faulted with code {code}")))?;
        Ok(backend::Fault::new(source.get()?, kind, Site(site), thread, values))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    kind: String,
    message: String,
    site: Option<u32>,
    bytes: Option<u64>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let plain = |kind: &str, message| Self { kind: kind.into(), message, site: None, bytes: None };
        match error {
            Error::Unavailable(message) => plain("unavailable", message),
            Error::Config(message) => plain("config", message),
            Error::Unsupported { message, site } => {
                Self { site: site.map(|site| site.0), ..plain("unsupported", message) }
            }
            Error::OutOfMemory { bytes } => Self { bytes: Some(bytes), ..plain("out_of_memory", error.to_string()) },
            Error::Cancelled => plain("cancelled", error.to_string()),
            Error::Lost(message) => plain("lost", message),
            other => plain("internal", other.to_string()),
        }
    }
}

impl From<Failure> for Error {
    fn from(Failure { kind, message, site, bytes }: Failure) -> Self {
        match &*kind {
            "unavailable" => Self::Unavailable(message),
            "config" => Self::Config(message),
            "unsupported" => Self::Unsupported { message, site: site.map(Site) },
            "out_of_memory" => Self::OutOfMemory { bytes: bytes.unwrap_or(0) },
            "cancelled" => Self::Cancelled,
            "lost" => Self::Lost(message),
            _ => Self::Internal(message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As a plugin of version 1 writes it, with a field from the future.
    const OPENED: &str = r#"{
        "info": {"name": "a GPU", "memory": 8, "processors": null, "warp_size": 4, "memory_granularity": 16,
            "properties": [["a", "b"]], "selector": "1", "kind": "discrete_gpu", "colour": "green",
            "limits": {"buffer_size": 1, "binding_size": 2, "resources": 3, "argument_size": 4, "block_threads": 5,
                "block_size": [6, 7, 8], "shared_size": 9, "local_size": 10, "image_extent": 11}},
        "target": {"interprets": false, "fuses_mul_add": true, "warp_size": 4, "groups_by_buffer": true,
            "native": [["exp", "f32"], ["gamma", "f32"]], "native_fast": [], "gaps": ["ExactTexels", "NarrowTypes",
            "Warps", "WideWarps", "RoundedDivision", "DoubleRounding", "WideBitCounts", "SaturatingCasts", "Nans"]},
        "fingerprint": null, "saved_code_tags": []}"#;

    fn read(json: &str) -> Opened {
        decode(&encode(&serde_json::from_str::<serde_json::Value>(json).unwrap())).unwrap()
    }

    #[test]
    fn version_1_is_understood() {
        let opened: Opened = read(OPENED);
        let (info, target) = (opened.info.of_family("far"), opened.target.get().unwrap());
        assert_eq!((&*info.id, info.kind, info.limits.image_extent), ("far:1", DeviceKind::DiscreteGpu, 11));
        assert_eq!((&target.native[..], target.gaps.len()), (&[(Op::Exp, Scalar::F32)][..], 9));
        assert_eq!((Info::of(&info).of_family("far"), Target::of(&target).get()), (info, Ok(target)));

        let later: Opened = read(&OPENED.replace("Nans", "Rays"));
        assert!(later.target.get().unwrap_err().to_string().contains("`Rays` is unknown"));
    }
}
