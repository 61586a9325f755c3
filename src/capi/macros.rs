//! C enums, and their conversion to and from Rust's.

pub(super) fn unprefixed(member: &str) -> Option<&str> {
    member.split_once('_')?.1.strip_suffix('\0')
}

/// Declares enums for the headers. In Rust each is an integer with constants, since callers may pass any value.
/// A member's value is a literal or the name of an earlier member.
macro_rules! c_enums {
    ($(
        $(#[doc = $doc:literal])* #[repr(C)]
        pub enum $name:ident { $($(#[doc = $member_doc:literal])* $member:ident = $value:tt),* $(,)? }
    )*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name(pub u32);

        #[allow(dead_code, reason = "the header needs every member, and few enums need every method")]
        impl $name {
            $($(#[doc = $member_doc])* pub const $member: Self = c_enums!(@value $value);)*

            const MEMBERS: &[($name, &str)] = &[$(($name::$member, concat!(stringify!($member), "\0"))),*];

            /// The member with this name after the API's prefix.
            pub fn named(name: &str) -> Option<Self> {
                let found = Self::MEMBERS.iter().find(|member| $crate::capi::macros::unprefixed(member.1) == Some(name));
                found.map(|member| member.0)
            }

            /// [`Self::name`] without the API's prefix and the final NUL.
            pub fn short_name(self) -> Option<&'static str> {
                $crate::capi::macros::unprefixed(self.name()?)
            }

            /// The first member with this value, as a C string.
            pub fn name(self) -> Option<&'static str> {
                let in_sequence = Self::MEMBERS.get(self.0 as usize).into_iter();
                in_sequence.chain(Self::MEMBERS).find(|member| member.0 == self).map(|member| member.1)
            }
        }
    )*};
    (@value $alias:ident) => { Self::$alias };
    (@value $number:literal) => { Self($number) };
}

/// Pairs the members of C and Rust enums: `From` leads to C, and `TryFrom` back, refusing other values.
/// After a `;` come variants that only the library uses, each with the member that stands in for it.
macro_rules! c_conversions {
    ($($what:literal: $c:ty = $rust:ty {
        $($member:ident = $variant:ident),* $(,)? $(; $stand_in:ident = $internal:ident)*
    })*) => {$(
        impl From<$rust> for $c {
            fn from(value: $rust) -> Self {
                match value {
                    $(<$rust>::$variant => Self::$member,)*
                    $(<$rust>::$internal => Self::$stand_in,)*
                }
            }
        }

        impl TryFrom<$c> for $rust {
            type Error = $crate::error::Error;

            fn try_from(value: $c) -> $crate::error::Result<Self> {
                match value {
                    $(<$c>::$member => Ok(Self::$variant),)*
                    _ => Err($crate::invalid!("{} is not a valid {}", value.0, $what)),
                }
            }
        }
    )*};
}
