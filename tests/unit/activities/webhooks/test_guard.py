import pytest
from pydantic import ValidationError

from a2a_temporal.activities.webhooks import guard
from a2a_temporal.settings.push import Push


def judge(*allow_hosts):
    """Only judges: it opens no socket."""
    return guard.AddressGuard(Push(allow_hosts=allow_hosts).allow_hosts).addresses


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.1.2.3", "172.16.0.9", "192.168.1.1", "169.254.7.7", "100.64.0.1"),
        *("224.0.0.9", "255.255.255.255", "::1", "::", "fe80::7", "fd00::7", "fec0::7", "ff0e::7", "::10.1.2.3"),
        *("::ffff:127.0.0.1", "::ffff:10.1.2.3", "64:ff9b::10.1.2.3", "2002:a01:203::"),
    ],
)
async def test_an_address_that_is_not_public_is_refused_under_any_name(names, address):
    names["hook.test"] = [address]
    for host in (address, "hook.test"):
        with pytest.raises(guard.ForbiddenAddress):
            await judge()(host)


@pytest.mark.parametrize("host", ["2130706433", "0x7f.1", "127.1", "::1%a.corp.test", "::ffff:127.0.0.1%.corp.test"])
async def test_loopback_is_refused_however_it_is_spelled(names, host):
    names[host] = ["127.0.0.1"]
    with pytest.raises(guard.ForbiddenAddress):
        await judge("*.corp.test")(host)


async def test_of_a_names_addresses_only_the_public_ones_are_used(names):
    names["hook.test"] = ["10.1.2.3", "11.1.2.3", "::1", "2a00::7", "64:ff9b::b01:203"]
    assert await judge()("hook.test") == ["11.1.2.3", "2a00::7", "64:ff9b::b01:203"]


@pytest.mark.parametrize(
    ("listed", "allowed"),
    [
        *((each, True) for each in ("10.1.2.3", "10.0.0.0/8", "a.corp.test", " A.Corp.Test. ", "*.corp.test")),
        *((each, False) for each in ("10.1.2.4", "10.2.0.0/16", "corp.test", "*.orp.test", "[::1]")),
    ],
)
async def test_allow_hosts_takes_addresses_networks_names_and_wildcards(names, listed, allowed):
    names["a.corp.test"] = ["10.1.2.3"]
    if allowed:
        assert await judge(listed)("a.corp.test") == ["10.1.2.3"]
    else:
        with pytest.raises(guard.ForbiddenAddress):
            await judge(listed)("a.corp.test")


@pytest.mark.parametrize("entry", ["http://hook.test", "hook.test:8080", "*", ""])
def test_an_entry_that_could_never_match_is_an_error(entry):
    with pytest.raises(ValidationError, match="no scheme or port"):
        Push(allow_hosts=[entry])
