//! Random secrets, and the keys and names that are derived from them. Sign-in and the plugin's `ui` both use these.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use logcollection_query::{Problem, Reason};
use ring::hmac;
use ring::rand::SystemRandom;

pub fn random_bytes<const BYTES: usize>() -> Result<[u8; BYTES], Problem> {
    let bytes = ring::rand::generate(&SystemRandom::new());
    Ok(bytes.map_err(|_| Reason::Unavailable.because("the system gives no random numbers"))?.expose())
}

/// 256 bits, fit for a cookie or a URL.
pub fn random() -> Result<String, Problem> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>()?))
}

/// What is derived for one purpose tells nothing of the secret, or of what is derived for another.
pub fn derive(secret: impl AsRef<[u8]>, purpose: &str) -> hmac::Tag {
    hmac::sign(&key(secret), purpose.as_bytes())
}

/// 48 hexadecimal digits, which suit a name, a label's value and a PKCE verifier alike.
pub fn derive_text(secret: impl AsRef<[u8]>, purpose: &str) -> String {
    hex(&derive(secret, purpose).as_ref()[..24])
}

/// Compares signatures of the two, so that the time it takes says nothing of `expected`.
pub fn is_same(given: &[u8], expected: &str) -> bool {
    hmac::verify(&key(expected), given, derive(expected, expected).as_ref()).is_ok()
}

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn key(secret: impl AsRef<[u8]>) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref())
}
