"""An OIDC issuer on loopback."""

import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


class Issuer:
    def __init__(self):
        self.url = None
        self.keys = {"first": new_key()}
        self.fetches = 0
        self.down = False
        routes = [Route("/.well-known/openid-configuration", self._discovery), Route("/keys", self._keys)]
        self.app = Starlette(routes=routes)

    def settings(self, **options):
        return {"issuer": self.url, "audience": "a2a"} | options

    def claims(self, **changes):
        """A change to None leaves the claim out."""
        claims = {"iss": self.url, "aud": "a2a", "sub": "ada", "exp": int(time.time()) + 3600} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, *, kid="first", key=None, **changes):
        key = key or self.keys[kid]
        return jwt.encode(self.claims(**changes), key, _algorithm(key), headers={"kid": kid})

    async def _discovery(self, request):
        return JSONResponse({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})

    async def _keys(self, request):
        self.fetches += 1
        if self.down:
            return JSONResponse({}, 500)
        keys = [
            jwt.get_algorithm_by_name(_algorithm(key)).to_jwk(key.public_key(), as_dict=True) | {"kid": kid}
            for kid, key in self.keys.items()
        ]
        return JSONResponse({"keys": keys})


def _algorithm(key):
    return "ES256" if isinstance(key, ec.EllipticCurvePrivateKey) else "RS256"
