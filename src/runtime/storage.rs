//! Keeps thread-local storage off the heap.
//!
//! For a library that came by `dlopen`, glibc allocates a thread's storage at its first use, and ends the process if it
//! cannot. Storage that a TLS descriptor refers to is instead placed beside each thread's stack, while the 512 bytes
//! last that glibc sets aside for this. Rust emits no descriptors, so here is one, which is never called.
//!
//! All of the library's storage must fit those bytes, and none may have a destructor: registering one allocates too.

std::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".Lanchor: .zero 1",
    ".popsection",
    // "R" keeps the section although nothing refers to it.
    ".pushsection .text.storage, \"axR\", @progbits",
    "lea .Lanchor@tlsdesc(%rip), %rax",
    "call *.Lanchor@tlscall(%rax)",
    ".popsection",
    options(att_syntax)
);
