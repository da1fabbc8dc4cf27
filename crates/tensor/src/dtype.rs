//! Element types.

use std::fmt;

macro_rules! dtypes {
    ($($variant:ident = $number:literal, $name:literal, $size:expr;)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType { $($variant),* }

        impl DType {
            pub const ALL: &[DType] = &[$(Self::$variant),*];

            /// The value of TensorFlow's `DataType` enum.
            pub fn number(self) -> i32 {
                match self { $(Self::$variant => $number),* }
            }

            /// The name in NumPy, or in TensorFlow where NumPy has none.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// Bytes per element; `None` for strings and handles, which are not plain bytes.
            pub fn size(self) -> Option<usize> {
                match self { $(Self::$variant => $size),* }
            }
        }
    };
}

dtypes! {
    F32 = 1, "float32", Some(4);
    F64 = 2, "float64", Some(8);
    I32 = 3, "int32", Some(4);
    U8 = 4, "uint8", Some(1);
    I16 = 5, "int16", Some(2);
    I8 = 6, "int8", Some(1);
    String = 7, "string", None;
    C64 = 8, "complex64", Some(8);
    I64 = 9, "int64", Some(8);
    Bool = 10, "bool", Some(1);
    QI8 = 11, "qint8", Some(1);
    QU8 = 12, "quint8", Some(1);
    QI32 = 13, "qint32", Some(4);
    BF16 = 14, "bfloat16", Some(2);
    QI16 = 15, "qint16", Some(2);
    QU16 = 16, "quint16", Some(2);
    U16 = 17, "uint16", Some(2);
    C128 = 18, "complex128", Some(16);
    F16 = 19, "float16", Some(2);
    Resource = 20, "resource", None;
    Variant = 21, "variant", None;
    U32 = 22, "uint32", Some(4);
    U64 = 23, "uint64", Some(8);
}

impl DType {
    /// From TensorFlow's `DataType` number. A reference type (100 higher) gives the type that it refers to.
    pub fn from_number(number: i32) -> Option<Self> {
        let plain = if number > 100 { number - 100 } else { number };
        Self::ALL.iter().copied().find(|dtype| dtype.number() == plain)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// True for plain integers, not for quantized ones.
    pub fn is_integer(self) -> bool {
        self.is_unsigned() || matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    pub fn is_quantized(self) -> bool {
        matches!(self, Self::QI8 | Self::QU8 | Self::QI16 | Self::QU16 | Self::QI32)
    }

    /// Whether gradients flow through tensors of this type.
    #[doc(hidden)]
    pub fn is_differentiable(self) -> bool {
        self.is_float() || self.is_complex() || self.is_opaque()
    }

    /// True for resources and variants, whose elements are [`Opaque`](crate::Opaque).
    pub fn is_opaque(self) -> bool {
        matches!(self, Self::Resource | Self::Variant)
    }

    /// The type whose [`Element`](crate::Element) reads this one: `quint8` is read as `u8`, a resource as `Opaque`.
    pub fn representation(self) -> Self {
        match self {
            Self::QI8 => Self::I8,
            Self::QU8 => Self::U8,
            Self::QI16 => Self::I16,
            Self::QU16 => Self::U16,
            Self::QI32 => Self::I32,
            Self::Resource => Self::Variant,
            other => other,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
