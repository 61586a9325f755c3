//! The C entry points: they check pointers, convert and forward.
