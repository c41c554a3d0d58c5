//! Mutual TLS with raw public keys (RFC 7250). A process makes its key at start and keeps it in memory, so there is
//! no authority to run, nothing to renew, and no secret that a peer could use elsewhere.

use std::fmt;
use std::sync::Arc;

use anyhow::Context;
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// A later protocol gets another name, and peers that share none fall back to `pods/log`.
const PROTOCOL: &[u8] = b"logcollection-agent/1";

/// A SubjectPublicKeyInfo in DER.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(pub Vec<u8>);

pub struct Identity {
    pub public: PublicKey,
    key: Arc<CertifiedKey>,
    provider: Arc<CryptoProvider>,
}

impl Identity {
    pub fn generate() -> anyhow::Result<Self> {
        let mut provider = logcollection_runtime::process::cryptography();
        // A server would pick the slowest of those on offer.
        provider.kx_groups.truncate(1);
        // Every line passes through the cipher twice, and this one is the fastest where processors have AES.
        provider.cipher_suites.sort_by_key(|suite| suite.suite() != rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
        let provider = Arc::new(provider);
        let pkcs8 = ring::signature::Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new());
        let pkcs8 = PrivatePkcs8KeyDer::from(pkcs8.ok().context("cannot make a key")?.as_ref().to_vec());
        let key = provider.key_provider.load_private_key(pkcs8.into())?;
        let public = key.public_key().context("the key has no public part")?.to_vec();
        let key = Arc::new(CertifiedKey::new(vec![public.clone().into()], key));
        Ok(Self { public: PublicKey(public), key, provider })
    }

    pub fn acceptor(&self, trusts: impl Fn(&[u8]) -> bool + Send + Sync + 'static) -> Result<TlsAcceptor, Error> {
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(Arc::new(KeyVerifier {
                trusts: Box::new(trusts),
                provider: self.provider.clone(),
            }))
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.key.clone())));
        config.alpn_protocols = vec![PROTOCOL.into()];
        // A resumed session would skip the check of a key that has since been withdrawn.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Ok(Arc::new(config).into())
    }

    pub fn connector(&self, peer: PublicKey) -> Result<TlsConnector, Error> {
        let peers = KeyVerifier { trusts: Box::new(move |key| key == peer.0), provider: self.provider.clone() };
        let mut config = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(peers))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(self.key.clone())));
        config.alpn_protocols = vec![PROTOCOL.into()];
        Ok(Arc::new(config).into())
    }
}

type Trust = dyn Fn(&[u8]) -> bool + Send + Sync;

struct KeyVerifier {
    trusts: Box<Trust>,
    provider: Arc<CryptoProvider>,
}

impl fmt::Debug for KeyVerifier {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("KeyVerifier")
    }
}

impl KeyVerifier {
    fn check(&self, key: &CertificateDer) -> Result<(), Error> {
        (self.trusts)(key).then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// Both verifiers have these methods, but share no trait.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let (key, algorithms) =
                (SubjectPublicKeyInfoDer::from(&key[..]), self.provider.signature_verification_algorithms);
            verify_tls13_signature_with_raw_key(message, &key, signature, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for KeyVerifier {
    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for KeyVerifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }

    verify_signatures!();
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn shake_hands(agent: &Identity, trusted: &Identity, caller: &Identity, expected: &Identity) -> bool {
        let trusted = trusted.public.clone();
        let acceptor = agent.acceptor(move |key| key == trusted.0).unwrap();
        let connector = caller.connector(expected.public.clone()).unwrap();
        let (near, far) = tokio::io::duplex(1 << 16);
        let (served, called) = tokio::join!(acceptor.accept(far), connector.connect("agent".try_into().unwrap(), near));
        served.is_ok() && called.is_ok()
    }

    #[tokio::test]
    async fn each_side_must_hold_the_key_that_the_other_trusts() {
        let [agent, operator, stranger] = [(); 3].map(|()| Identity::generate().unwrap());
        let posing_as = |other: &Identity| Identity {
            key: Arc::new(CertifiedKey::new(other.key.cert.clone(), stranger.key.key.clone())),
            ..Identity::generate().unwrap()
        };
        assert!(shake_hands(&agent, &operator, &operator, &agent).await);
        for wrong in [&stranger, &posing_as(&operator)] {
            assert!(!shake_hands(&agent, &operator, wrong, &agent).await);
        }
        for wrong in [&stranger, &posing_as(&agent)] {
            assert!(!shake_hands(wrong, &operator, &operator, &agent).await);
        }
    }
}
