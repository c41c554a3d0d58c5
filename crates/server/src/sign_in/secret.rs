//! Random secrets, and the keys and names that are derived from them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use logcollection_query::{Problem, Reason};
use ring::hmac;
use ring::rand::SystemRandom;

/// 256 bits, fit for a cookie or a URL.
pub fn random() -> Result<String, Problem> {
    let bytes = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    let bytes = bytes.map_err(|_| Reason::Unavailable.because("the system gives the operator no random numbers"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes.expose()))
}

/// What is derived for one purpose tells nothing of the secret, or of what is derived for another.
pub fn derive(secret: impl AsRef<[u8]>, purpose: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref()), purpose.as_bytes())
}

/// 48 hexadecimal digits, which suit a name, a label's value and a PKCE verifier alike.
pub fn derive_text(secret: impl AsRef<[u8]>, purpose: &str) -> String {
    derive(secret, purpose).as_ref()[..24].iter().map(|byte| format!("{byte:02x}")).collect()
}
