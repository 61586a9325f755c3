//! The enums of the micro-kernel API.

c_enums! {
    /// The arrangement of a micro-kernel's B matrix.
    #[repr(C)]
    pub enum dnnl_pack_type_t {
        dnnl_pack_type_undef = 0, dnnl_pack_type_no_trans = 1, dnnl_pack_type_trans = 2, dnnl_pack_type_pack32 = 3,
    }
}
