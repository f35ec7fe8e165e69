//! Declaring a value's layout once, for both writing and reading.

/// Makes a struct a [`Field`](crate::codec::Field) that consists of the listed fields, in order. With `if`, a function
/// checks each value that is read. A struct that borrows is written with the lifetime `'a`.
#[macro_export]
macro_rules! fields {
    ($type:ty { $($field:tt),* $(,)? } $(if $check:expr)?) => {
        impl<'a> $crate::codec::Field<'a> for $type {
            fn write(&self, _writer: &mut $crate::codec::Writer) {
                $(_writer.put(&self.$field);)*
            }

            fn read(_reader: &mut $crate::codec::Reader<'a>) -> Result<Self, $crate::codec::DecodeError> {
                let value = Self { $($field: _reader.get()?),* };
                $(let check: fn(&Self) -> Result<(), $crate::codec::DecodeError> = $check; check(&value)?;)?
                Ok(value)
            }
        }
    };
}

/// Gives a type its [`Format`](crate::codec::Format): a [`Kind`](crate::codec::Kind), and any of the format's modifiers,
/// as in `Question.versions(1..=2)`. The type then implements `Encode` and `Decode` itself.
#[macro_export]
macro_rules! formatted {
    ($type:ty = $kind:ident $(.$modifier:ident $arguments:tt)*) => {
        impl<'a> $crate::codec::Formatted for $type {
            const FORMAT: $crate::codec::Format = $crate::codec::Format::new($crate::codec::Kind::$kind)$(.$modifier $arguments)*;
        }
    };
}

/// Declares a value that is sent or stored in one version: its format, as for [`formatted!`], and its fields, as for
/// [`fields!`]. Without a list of fields, the type must be a `Field` already.
///
/// ```
/// use veilsum_core::codec::{Decode, Encode, require};
///
/// #[derive(Debug, PartialEq)]
/// struct Page {
///     skip: u64,
///     label: Option<String>,
/// }
///
/// veilsum_core::message!(Page = OutcomeRequest { skip, label } if |page| require(page.skip < 1000, "skip"));
///
/// let page = Page { skip: 7, label: None };
/// assert_eq!(Page::decode(&page.encode()), Ok(page));
/// ```
#[macro_export]
macro_rules! message {
    (@fields $type:ty,) => {};
    (@fields $type:ty, $($layout:tt)+) => {
        $crate::fields!($type $($layout)+);
    };
    ($type:ty = $kind:ident $(.$modifier:ident $arguments:tt)* $({ $($field:tt)* } $(if $check:expr)?)?) => {
        $crate::formatted!($type = $kind $(.$modifier $arguments)*);
        $crate::message!(@fields $type, $({ $($field)* } $(if $check)?)?);

        impl<'a> $crate::codec::Encode for $type {
            fn write_fields(&self, writer: &mut $crate::codec::Writer) {
                writer.put(self);
            }
        }

        impl<'a> $crate::codec::Decode<'a> for $type {
            fn read_fields(reader: &mut $crate::codec::Reader<'a>, _: u8) -> Result<Self, $crate::codec::DecodeError> {
                reader.get()
            }
        }
    };
}

/// Makes an enum a [`Field`](crate::codec::Field): a variant's byte, and then its fields in order. Errors call it `$name`.
#[macro_export]
macro_rules! variants {
    ($type:ty, $name:literal { $($byte:literal => $variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),* $(,)? }) => {
        impl<'a> $crate::codec::Field<'a> for $type {
            fn write(&self, writer: &mut $crate::codec::Writer) {
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        writer.put::<u8>(&$byte);
                        $($(writer.put($item);)*)? $($(writer.put($field);)*)?
                    }
                )*}
            }

            fn read(reader: &mut $crate::codec::Reader<'a>) -> Result<Self, $crate::codec::DecodeError> {
                match reader.get::<u8>()? {
                    $($byte => {
                        $($(let $item = reader.get()?;)*)? $($(let $field = reader.get()?;)*)?
                        Ok(Self::$variant $(($($item),*))? $({ $($field),* })?)
                    })*
                    _ => Err($crate::codec::DecodeError::Invalid($name)),
                }
            }
        }
    };
}
