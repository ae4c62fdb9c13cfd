"""An OAuth2 token endpoint for a remote's credentials."""

from starlette.responses import Response

SECRET = "s3cret-value"


class Issuer:
    """An OAuth2 token endpoint on one site, for the agent on another."""

    def __init__(self, issuer, agent, expires_in=3600):
        self.issued, self.valid, self.expires_in = 0, set(), expires_in
        self.settings = {"token_url": f"{issuer.url}/token", "client_id": "shop", "client_secret": SECRET}
        issuer.pages["/token"] = self.issue
        agent.guard = lambda seen: None if seen.headers.get("authorization") in self.valid else Response(None, 401)

    def issue(self, seen):
        self.issued += 1
        self.valid.add(f"Bearer token-{self.issued}")
        return {"access_token": f"token-{self.issued}", "token_type": "Bearer", "expires_in": self.expires_in}
