"""Normalizers turn raw scores, whose scale is arbitrary and drifts, into bonuses of a steady size."""
