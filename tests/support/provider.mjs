// A real OpenID provider on loopback. Its pages are our own, because the library's load a font from another site.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { accounts, password, clientSecret } = JSON.parse(process.argv[2]);
const server = createServer();
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;
// Not `privateKey.export()`: Node 20 deadlocks if it collects garbage while it exports a key that it has just made.
const jwk = { format: "jwk" };
const key = generateKeyPairSync("rsa", { modulusLength: 2048, privateKeyEncoding: jwk, publicKeyEncoding: jwk }).privateKey;

const provider = new Provider(issuer, {
  jwks: { keys: [key] },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  ttl: { AccessToken: 300, IdToken: 300, Grant: 3600, Interaction: 3600, Session: 3600 },
  // As the specification has it, these go to the UserInfo endpoint and not into the ID token.
  claims: { openid: ["sub"], email: ["email"], profile: ["groups", "company"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  features: {
    devInteractions: { enabled: false },
    rpInitiatedLogout: { enabled: false },
    registration: { enabled: true, idFactory: (ctx) => ctx.get("client-id"), secretFactory: () => clientSecret },
  },
  renderError: (ctx, out) => (ctx.body = out),
  async loadExistingGrant({ oidc }) {
    const grant = new provider.Grant({ clientId: oidc.client.clientId, accountId: oidc.session.accountId });
    grant.addOIDCScope(oidc.params.scope);
    await grant.save();
    return grant;
  },
});

const FORM = `<!doctype html><title>Company sign-in</title><form method="post">
  <label>User <input name="user"></label> <label>Password <input name="password" type="password"></label>
  <button>Log in</button> <button name="cancel" value="1">Cancel</button></form>`;

async function interact(request, response) {
  const typed = new URLSearchParams(await text(request));
  if (typed.has("cancel")) return provider.interactionFinished(request, response, { error: "access_denied" });
  if (typed.get("user") in accounts && typed.get("password") === password) {
    return provider.interactionFinished(request, response, { login: { accountId: typed.get("user") } });
  }
  response.writeHead(200, { "content-type": "text/html" }).end(FORM);
}

const serve = provider.callback();
server.on("request", (request, response) => (request.url.startsWith("/interaction/") ? interact : serve)(request, response));
process.stdin.on("end", () => process.exit()).resume(); // It never outlives the tests.
console.log(`Listening at ${issuer}`);
