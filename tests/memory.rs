//! Descriptors and memory objects, against the definition of each layout.

use std::ptr::null_mut;

use dnnl::capi::blob::{dnnl_memory_desc_create_with_blob, dnnl_memory_desc_get_blob};
use dnnl::capi::{dnnl_format_tag_t, dnnl_status_t};
use dnnl::error::Error;
use dnnl::memory::DataType::{F32, S32, U4, U8};
use dnnl::memory::{Encoding, MAX_ELEMENTS, MemoryDesc, RUNTIME, Sparse};

fn tagged(dims: &[usize], tag: &str) -> MemoryDesc {
    MemoryDesc::with_tag(dims, F32, tag).unwrap()
}

/// Each element's offset, in row-major order.
fn offsets(desc: &MemoryDesc) -> Vec<usize> {
    (0..desc.rank()).fold(vec![desc.offset()], |outer, axis| {
        let along = |start| (0..desc.dims()[axis]).map(move |index| start + desc.offset_along(axis, index));
        outer.into_iter().flat_map(along).collect()
    })
}

#[test]
fn blocks_nest_as_their_letters_say() {
    let desc = tagged(&[17, 9, 3], "ABc2b16a4b");
    assert_eq!((desc.padded_dims(), desc.strides()), (&[32, 16, 3][..], &[768, 384, 128][..]));
    assert_eq!(desc.pieces(1).as_slice(), [(2, 384), (2, 64), (4, 1)]);
    assert_eq!(desc.offset_of(&[16, 7, 2]), 768 + 64 + 3 + 256);
    assert_eq!(desc.size(), 32 * 16 * 3 * 4);
}

#[test]
fn every_format_tag_is_a_dense_layout() {
    for tag in dnnl_format_tag_t::dnnl_a.0..dnnl_format_tag_t::dnnl_format_tag_last.0 {
        let letters = dnnl_format_tag_t(tag).letters().unwrap();
        let rank = letters.chars().take_while(char::is_ascii_alphabetic).count();
        let desc = tagged(&vec![3; rank], letters);
        assert!(desc.is_dense() && desc.like(&desc).unwrap().same_layout(&desc), "{letters}");
        assert!(tagged(desc.dims(), &desc.tag()).same_layout(&desc), "{letters}");
    }
}

#[test]
fn impossible_descriptors_are_refused() {
    for dims in [&[1 << 32, 1 << 32][..], &[4, -3_isize as usize], &[0, MAX_ELEMENTS + 1], &[1; 13]] {
        assert!(matches!(MemoryDesc::plain(dims, F32), Err(Error::Invalid(_))), "{dims:?}");
    }
    for strides in [[1 << 62, 1], [3, 1], [1, 1], [-4_isize as usize, 1]] {
        assert!(MemoryDesc::with_strides(&[5, 4], F32, Some(&strides)).is_err(), "{strides:?}");
    }
    for tag in ["", "a", "aa", "abc", "aB8", "aB0b", "aB8c", "A8ab", "a b", "aB99999999999999999999b"] {
        assert!(MemoryDesc::with_tag(&[5, 4], F32, tag).is_err(), "{tag}");
    }
    assert!(MemoryDesc::with_strides(&[5, 4], F32, Some(&[0, 1])).unwrap().overlaps());
    assert_eq!(tagged(&[2, RUNTIME, 3], "abc").strides(), [RUNTIME, 3, 1]);
}

#[test]
fn a_reshape_keeps_every_element_in_place() {
    let shapes: [&[usize]; 9] = [
        &[96],
        &[2, 48],
        &[2, 8, 6],
        &[16, 6],
        &[2, 8, 2, 3],
        &[1, 2, 8, 1, 6, 1],
        &[2, 2, 4, 6],
        &[4, 4, 3, 2],
        &[3, 32],
    ];
    let mut accepted = 0;
    for tag in ["abcd", "acdb", "dcba", "aBcd8b", "aBcd4b", "aBcd16b", "ABcd2a4b", "abcD3d"] {
        let desc = tagged(&[2, 8, 2, 3], tag);
        for reshaped in shapes.iter().filter_map(|dims| desc.reshape(dims).ok()) {
            assert_eq!(offsets(&reshaped), offsets(&desc), "{desc:?} as {reshaped:?}");
            accepted += 1;
        }
    }
    assert!(accepted >= 25, "only {accepted} were accepted");
}

#[test]
fn parts_and_permutations_name_the_same_places() {
    let desc = tagged(&[3, 19, 4], "aBc8b");
    let part = desc.submemory(&[2, 11, 1], &[1, 8, 2]).unwrap();
    assert_eq!(part.offset_of(&[1, 10, 0]), desc.offset_of(&[2, 18, 2]));
    assert!(matches!(desc.submemory(&[1, 8, 1], &[0, 4, 0]), Err(Error::Unimplemented(_))));
    assert!(matches!(desc.submemory(&[1, 8, 1], &[0, 16, 0]), Err(Error::Invalid(_))));
    assert_eq!(desc.permute(&[1, 2, 0]).unwrap(), tagged(&[4, 3, 19], "bCa8c"));
}

#[test]
fn only_padding_is_zeroed() {
    for (tag, data_type) in [("aBc8b", U8), ("ABc2b4a2b", U8), ("aBc8b", U4), ("BAc2a4b", U4)] {
        let desc = MemoryDesc::with_tag(&[3, 5, 2], data_type, tag).unwrap();
        let (mut buffer, mut expected) = (vec![0xff; desc.size()], vec![0; desc.size()]);
        for bit in offsets(&desc).into_iter().flat_map(|at| at * data_type.bits()..(at + 1) * data_type.bits()) {
            expected[bit / 8] |= 1 << (bit % 8);
        }
        // SAFETY: the buffer has the descriptor's size.
        unsafe { desc.zero_padding(buffer.as_mut_ptr()) };
        assert_eq!(buffer, expected, "{desc:?}");
    }
}

fn blob(desc: &MemoryDesc) -> Vec<u8> {
    let (mut bytes, mut size) = (vec![0; 1024], 1024);
    // SAFETY: `bytes` has `size` bytes.
    assert_eq!(unsafe { dnnl_memory_desc_get_blob(bytes.as_mut_ptr(), &mut size, desc) }, dnnl_status_t::dnnl_success);
    bytes[..size].to_vec()
}

fn open(blob: &[u8]) -> Option<MemoryDesc> {
    let mut desc = null_mut();
    // SAFETY: the blob is whole, and a descriptor is a box.
    unsafe {
        dnnl_memory_desc_create_with_blob(&mut desc, blob.as_ptr());
        (!desc.is_null()).then(|| *Box::from_raw(desc))
    }
}

#[test]
fn blobs_round_trip_and_show_damage() {
    let sparse = Sparse { encoding: Encoding::Csr, nonzeros: 7, index_type: S32, pointer_type: S32 };
    for desc in [
        MemoryDesc::ZERO,
        MemoryDesc::any(&[2, 3], U8).unwrap(),
        MemoryDesc::host_scalar(S32).unwrap(),
        MemoryDesc::sparse(&[4, 5], F32, sparse).unwrap(),
        tagged(&[RUNTIME, 3], "ba"),
        tagged(&[3, 19, 4], "aBc8b").submemory(&[2, 11, 1], &[1, 8, 2]).unwrap(),
    ] {
        let mut bytes = blob(&desc);
        assert_eq!(open(&bytes), Some(desc));
        for at in 0..bytes.len() {
            bytes[at] ^= 1;
            assert_eq!(open(&bytes), None, "byte {at}");
            bytes[at] ^= 1;
        }
    }
}

/// Users have stored these bytes, so this test may never change.
#[test]
fn blobs_of_version_1_open() {
    let mut words = [0_u64; 58];
    let fields = [(0, u64::from_le_bytes(*b"oxidnn\0\x01")), (1, 2), (2, 3), (3, 2), (4, 1)];
    for (at, value) in fields.into_iter().chain([(10, 2), (11, 19), (22, 24), (23, 8), (34, 1), (46, 8)]) {
        words[at] = value;
    }
    let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
    assert_eq!(open(&bytes), Some(tagged(&[2, 19], "aB8b")));
}
