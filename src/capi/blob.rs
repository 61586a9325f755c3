//! Memory descriptors as bytes that users store. Every later version must read what this one writes.
//!
//! A blob is little-endian 64-bit words: the signature, the fields in the order of [`encode`], with enums in the C
//! API's numbers and arrays filled up with zeros, and the CRC-32 of all before. Callers pass no length, so the
//! signature fixes it.

use super::*;
use crate::error::Result;
use crate::memory::{DataType, Format, MemoryDesc, Sparse};
use crate::{ensure, invalid};

/// The last byte is the version.
const SIGNATURE: [u8; 8] = *b"oxidnn\0\x01";
const SCALARS: usize = 9;
const ARRAY: usize = 12;
const BYTES: usize = 8 * (1 + SCALARS + 4 * ARRAY + 1);

fn checksum(bytes: &[u8]) -> [u8; 8] {
    u64::from(crc32fast::hash(bytes)).to_le_bytes()
}

fn encode(desc: &MemoryDesc) -> Vec<u8> {
    let number = |data_type| dnnl_data_type_t::from(data_type).0 as usize;
    let kind = dnnl_format_kind_t::from(desc.format()).0 as usize;
    let mut words = vec![kind, number(desc.data_type()), desc.rank(), desc.blocks().len(), desc.offset()];
    if let Format::Sparse(sparse) = desc.format() {
        let encoding = dnnl_sparse_encoding_t::from(sparse.encoding).0 as usize;
        words.extend([encoding, sparse.nonzeros, number(sparse.index_type), number(sparse.pointer_type)]);
    }
    words.resize(SCALARS, 0);
    for array in [desc.dims(), desc.strides(), desc.block_columns().0, desc.block_columns().1] {
        words.extend(array.iter().chain(std::iter::repeat(&0)).take(ARRAY));
    }
    let mut bytes = SIGNATURE.to_vec();
    bytes.extend(words.into_iter().flat_map(usize::to_le_bytes));
    bytes.extend(checksum(&bytes));
    bytes
}

fn decode(bytes: &[u8]) -> Result<MemoryDesc> {
    let (body, sum) = bytes.split_at(BYTES - 8);
    ensure!(sum == checksum(body), "the blob is damaged");
    let words: Vec<usize> = body[8..].as_chunks().0.iter().copied().map(usize::from_le_bytes).collect();
    let [kind, data_type, rank, blocks, offset, encoding, nonzeros, indices, pointers] =
        std::array::from_fn(|at| words[at]);
    ensure!(rank <= ARRAY && blocks <= ARRAY, "the blob has too many axes or blocks");
    let array = |index: usize, length: usize| &words[SCALARS + index * ARRAY..][..length];
    let type_of = |number: usize| DataType::try_from(dnnl_data_type_t(number as u32));
    let (dims, data_type) = (array(0, rank), type_of(data_type)?);
    match dnnl_format_kind_t(kind as u32) {
        dnnl_format_kind_t::dnnl_format_kind_undef => Ok(MemoryDesc::ZERO),
        dnnl_format_kind_t::dnnl_format_kind_any => MemoryDesc::any(dims, data_type),
        dnnl_format_kind_t::dnnl_format_kind_host_scalar => MemoryDesc::host_scalar(data_type),
        dnnl_format_kind_t::dnnl_blocked => {
            let blocks: Vec<_> = array(2, blocks).iter().copied().zip(array(3, blocks).iter().copied()).collect();
            MemoryDesc::with_layout(dims, data_type, array(1, rank), &blocks, offset)
        }
        dnnl_format_kind_t::dnnl_format_kind_sparse => {
            let encoding = dnnl_sparse_encoding_t(encoding as u32).try_into()?;
            let (index_type, pointer_type) = (type_of(indices)?, type_of(pointers)?);
            MemoryDesc::sparse(dims, data_type, Sparse { encoding, nonzeros, index_type, pointer_type })
        }
        _ => Err(invalid!("the blob has the unknown format kind {kind}")),
    }
}

/// With a null `blob`, reports the bytes that one takes in `size`. Otherwise writes the descriptor to `blob`,
/// which has `*size` bytes. Later versions of this library read the blob; oneDNN does not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_get_blob(
    blob: *mut u8,
    size: *mut usize,
    memory_desc: *const MemoryDesc,
) -> dnnl_status_t {
    // SAFETY: the caller's contract.
    unsafe {
        answer(size, || {
            let desc = borrow(memory_desc)?;
            if !blob.is_null() {
                ensure!(*size >= BYTES, "a blob takes {BYTES} bytes, not {}", *size);
                blob.copy_from(encode(desc).as_ptr(), BYTES);
            }
            Ok(BYTES)
        })
    }
}

/// Recreates a descriptor from its blob. One that is damaged or comes from another library is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_blob(
    memory_desc: *mut *mut MemoryDesc,
    blob: *const u8,
) -> dnnl_status_t {
    // SAFETY: the caller's contract; no more than the signature is read from a foreign blob.
    unsafe {
        create(memory_desc, || {
            ensure!(borrow_slice(blob, 8)? == SIGNATURE, "the blob comes from another library or a later version");
            decode(borrow_slice(blob, BYTES)?).map_err(|error| invalid!("{}", error.reason()))
        })
    }
}
