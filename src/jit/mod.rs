//! The assembler: scoped registers, typed loads and stores, vector maths.
