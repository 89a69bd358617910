//! The tokens that stop launches.

use crate::lanevm_status;
use crate::pointer::{borrow, create, free};
use crate::status::guard;
use lanevm::CancelToken;

/// Stops launches from another thread, or from a signal handler.
pub struct lanevm_cancel_token(pub(crate) CancelToken);

/// Makes a token that is not cancelled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_cancel_token_new(token: *mut *mut lanevm_cancel_token) -> lanevm_status {
    // SAFETY: the contract.
    unsafe { create(token, "token", || Ok(lanevm_cancel_token(CancelToken::new()))) }
}

/// Stops the token's running launches promptly, and refuses later ones. It is safe in a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_cancel_token_cancel(token: *const lanevm_cancel_token) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe { borrow(token, "token") }.map(|token| token.0.cancel()))
}

/// Lets the token's launches run again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_cancel_token_reset(token: *const lanevm_cancel_token) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe { borrow(token, "token") }.map(|token| token.0.reset()))
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_cancel_token_free(token: *mut lanevm_cancel_token) {
    // SAFETY: the contract.
    unsafe { free(token) }
}
