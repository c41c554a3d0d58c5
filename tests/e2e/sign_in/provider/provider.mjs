// An OpenID provider on loopback. Its one argument is its settings, in JSON, and it prints its issuer.
// Its pages are replaced, because the library's own load fonts from the internet.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import Provider from "oidc-provider";

const { client, accounts, tls, claimsInToken } = JSON.parse(process.argv[2]);
const server = tls
  ? https.createServer({ cert: readFileSync(`${tls}.crt`), key: readFileSync(`${tls}.key`) })
  : http.createServer();
await once(server.listen(0, "127.0.0.1"), "listening");
const issuer = `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`;

const newKeys = () => generateKeyPairSync("rsa", { modulusLength: 2048 });

function newProvider(kid) {
  const off = { enabled: false };
  return new Provider(issuer, {
    clients: [client],
    jwks: { keys: [{ ...newKeys().privateKey.export({ format: "jwk" }), kid }] },
    cookies: { keys: [randomUUID()] },
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    conformIdTokenClaims: !claimsInToken,
    features: { devInteractions: off, rpInitiatedLogout: off, userinfo: { enabled: !claimsInToken } },
    pkce: { required: () => true },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
    renderError: (context, error) => {
      context.body = error;
    },
  });
}

let kid = randomUUID();
let provider = newProvider(kid);
let fault = "none";

/** Whoever gives an account's name is that account, and consents to every scope. */
async function interact(request, response, login) {
  const { params } = await provider.interactionDetails(request, response);
  if (login === null) {
    response.setHeader("Content-Type", "text/html");
    return response.end('<!doctype html><form><input name="login"><button>Sign in</button></form>');
  }
  if (!Object.hasOwn(accounts, login)) {
    const refusal = { error: "access_denied", error_description: `no account ${login}` };
    return provider.interactionFinished(request, response, refusal);
  }
  const grant = new provider.Grant({ accountId: login, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: login }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const controls = {
  "/control/fault": (value) => {
    fault = value;
  },
  "/control/rotate": () => {
    kid = randomUUID();
    provider = newProvider(kid);
  },
  "/control/expire": async (code) => {
    const { adapter } = provider.AuthorizationCode;
    await adapter.upsert(code, { ...(await adapter.find(code)), exp: Math.floor(Date.now() / 1000) - 60 }, 60);
  },
};

server.on("request", async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, issuer);
  if (Object.hasOwn(controls, pathname)) {
    await controls[pathname](searchParams.get("value"));
    response.end();
  } else if (fault === "down") {
    request.socket.destroy();
  } else if (fault === "other-key" && pathname === "/jwks") {
    response.setHeader("Content-Type", "application/json");
    response.end(JSON.stringify({ keys: [{ ...newKeys().publicKey.export({ format: "jwk" }), kid }] }));
  } else if (pathname.startsWith("/interaction/")) {
    await interact(request, response, searchParams.get("login"));
  } else {
    await provider.callback()(request, response);
  }
});
console.log(`issuer ${issuer}`);
