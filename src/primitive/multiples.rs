//! Where two periods meet.

#[inline]
pub fn greatest_common_divisor(mut left: usize, mut right: usize) -> usize {
    while right != 0 {
        (left, right) = (right, left % right);
    }
    left
}

/// Of two numbers that are not both zero. It saturates.
pub fn least_common_multiple(left: usize, right: usize) -> usize {
    (left / greatest_common_divisor(left, right)).saturating_mul(right)
}
