"""The types that have names, as in Rust. A lower-case name makes a vector, as its class does."""

from .matrix import Matrix
from .numbers import Scalar, Vector
from .quaternion import Quaternion


class Bool(Scalar, code="bool"): ...


class Byte(Scalar, code="i8"): ...


class Short(Scalar, code="i16"): ...


class Int(Scalar, code="i32"): ...


class Long(Scalar, code="i64"): ...


class UByte(Scalar, code="u8"): ...


class UShort(Scalar, code="u16"): ...


class UInt(Scalar, code="u32"): ...


class ULong(Scalar, code="u64"): ...


class Half(Scalar, code="f16"): ...


class Float(Scalar, code="f32"): ...


class Double(Scalar, code="f64"): ...


class Bool2(Vector[Bool], shape=(Bool, 2)): ...


class Bool3(Vector[Bool], shape=(Bool, 3)): ...


class Bool4(Vector[Bool], shape=(Bool, 4)): ...


class Byte2(Vector[Byte], shape=(Byte, 2)): ...


class Byte3(Vector[Byte], shape=(Byte, 3)): ...


class Byte4(Vector[Byte], shape=(Byte, 4)): ...


class Short2(Vector[Short], shape=(Short, 2)): ...


class Short3(Vector[Short], shape=(Short, 3)): ...


class Short4(Vector[Short], shape=(Short, 4)): ...


class Int2(Vector[Int], shape=(Int, 2)): ...


class Int3(Vector[Int], shape=(Int, 3)): ...


class Int4(Vector[Int], shape=(Int, 4)): ...


class Long2(Vector[Long], shape=(Long, 2)): ...


class Long3(Vector[Long], shape=(Long, 3)): ...


class Long4(Vector[Long], shape=(Long, 4)): ...


class UByte2(Vector[UByte], shape=(UByte, 2)): ...


class UByte3(Vector[UByte], shape=(UByte, 3)): ...


class UByte4(Vector[UByte], shape=(UByte, 4)): ...


class UShort2(Vector[UShort], shape=(UShort, 2)): ...


class UShort3(Vector[UShort], shape=(UShort, 3)): ...


class UShort4(Vector[UShort], shape=(UShort, 4)): ...


class UInt2(Vector[UInt], shape=(UInt, 2)): ...


class UInt3(Vector[UInt], shape=(UInt, 3)): ...


class UInt4(Vector[UInt], shape=(UInt, 4)): ...


class ULong2(Vector[ULong], shape=(ULong, 2)): ...


class ULong3(Vector[ULong], shape=(ULong, 3)): ...


class ULong4(Vector[ULong], shape=(ULong, 4)): ...


class Half2(Vector[Half], shape=(Half, 2)): ...


class Half3(Vector[Half], shape=(Half, 3)): ...


class Half4(Vector[Half], shape=(Half, 4)): ...


class Float2(Vector[Float], shape=(Float, 2)): ...


class Float3(Vector[Float], shape=(Float, 3)): ...


class Float4(Vector[Float], shape=(Float, 4)): ...


class Double2(Vector[Double], shape=(Double, 2)): ...


class Double3(Vector[Double], shape=(Double, 3)): ...


class Double4(Vector[Double], shape=(Double, 4)): ...


class Half2x2(Matrix, shape=(Half, 2, 2)): ...


class Half2x3(Matrix, shape=(Half, 2, 3)): ...


class Half2x4(Matrix, shape=(Half, 2, 4)): ...


class Half3x2(Matrix, shape=(Half, 3, 2)): ...


class Half3x3(Matrix, shape=(Half, 3, 3)): ...


class Half3x4(Matrix, shape=(Half, 3, 4)): ...


class Half4x2(Matrix, shape=(Half, 4, 2)): ...


class Half4x3(Matrix, shape=(Half, 4, 3)): ...


class Half4x4(Matrix, shape=(Half, 4, 4)): ...


class HalfQuat(Quaternion[Half], scalar=Half): ...


class Float2x2(Matrix, shape=(Float, 2, 2)): ...


class Float2x3(Matrix, shape=(Float, 2, 3)): ...


class Float2x4(Matrix, shape=(Float, 2, 4)): ...


class Float3x2(Matrix, shape=(Float, 3, 2)): ...


class Float3x3(Matrix, shape=(Float, 3, 3)): ...


class Float3x4(Matrix, shape=(Float, 3, 4)): ...


class Float4x2(Matrix, shape=(Float, 4, 2)): ...


class Float4x3(Matrix, shape=(Float, 4, 3)): ...


class Float4x4(Matrix, shape=(Float, 4, 4)): ...


class FloatQuat(Quaternion[Float], scalar=Float): ...


class Double2x2(Matrix, shape=(Double, 2, 2)): ...


class Double2x3(Matrix, shape=(Double, 2, 3)): ...


class Double2x4(Matrix, shape=(Double, 2, 4)): ...


class Double3x2(Matrix, shape=(Double, 3, 2)): ...


class Double3x3(Matrix, shape=(Double, 3, 3)): ...


class Double3x4(Matrix, shape=(Double, 3, 4)): ...


class Double4x2(Matrix, shape=(Double, 4, 2)): ...


class Double4x3(Matrix, shape=(Double, 4, 3)): ...


class Double4x4(Matrix, shape=(Double, 4, 4)): ...


class DoubleQuat(Quaternion[Double], scalar=Double): ...


bool2, bool3, bool4 = Bool2, Bool3, Bool4
byte2, byte3, byte4 = Byte2, Byte3, Byte4
short2, short3, short4 = Short2, Short3, Short4
int2, int3, int4 = Int2, Int3, Int4
long2, long3, long4 = Long2, Long3, Long4
ubyte2, ubyte3, ubyte4 = UByte2, UByte3, UByte4
ushort2, ushort3, ushort4 = UShort2, UShort3, UShort4
uint2, uint3, uint4 = UInt2, UInt3, UInt4
ulong2, ulong3, ulong4 = ULong2, ULong3, ULong4
half2, half3, half4 = Half2, Half3, Half4
float2, float3, float4 = Float2, Float3, Float4
double2, double3, double4 = Double2, Double3, Double4

__all__ = [
    "Bool",
    "Bool2",
    "Bool3",
    "Bool4",
    "Byte",
    "Byte2",
    "Byte3",
    "Byte4",
    "Double",
    "Double2",
    "Double2x2",
    "Double2x3",
    "Double2x4",
    "Double3",
    "Double3x2",
    "Double3x3",
    "Double3x4",
    "Double4",
    "Double4x2",
    "Double4x3",
    "Double4x4",
    "DoubleQuat",
    "Float",
    "Float2",
    "Float2x2",
    "Float2x3",
    "Float2x4",
    "Float3",
    "Float3x2",
    "Float3x3",
    "Float3x4",
    "Float4",
    "Float4x2",
    "Float4x3",
    "Float4x4",
    "FloatQuat",
    "Half",
    "Half2",
    "Half2x2",
    "Half2x3",
    "Half2x4",
    "Half3",
    "Half3x2",
    "Half3x3",
    "Half3x4",
    "Half4",
    "Half4x2",
    "Half4x3",
    "Half4x4",
    "HalfQuat",
    "Int",
    "Int2",
    "Int3",
    "Int4",
    "Long",
    "Long2",
    "Long3",
    "Long4",
    "Short",
    "Short2",
    "Short3",
    "Short4",
    "UByte",
    "UByte2",
    "UByte3",
    "UByte4",
    "UInt",
    "UInt2",
    "UInt3",
    "UInt4",
    "ULong",
    "ULong2",
    "ULong3",
    "ULong4",
    "UShort",
    "UShort2",
    "UShort3",
    "UShort4",
    "bool2",
    "bool3",
    "bool4",
    "byte2",
    "byte3",
    "byte4",
    "double2",
    "double3",
    "double4",
    "float2",
    "float3",
    "float4",
    "half2",
    "half3",
    "half4",
    "int2",
    "int3",
    "int4",
    "long2",
    "long3",
    "long4",
    "short2",
    "short3",
    "short4",
    "ubyte2",
    "ubyte3",
    "ubyte4",
    "uint2",
    "uint3",
    "uint4",
    "ulong2",
    "ulong3",
    "ulong4",
    "ushort2",
    "ushort3",
    "ushort4",
]  # fmt: skip
