from tests.support.rpc import extension, state, text


async def test_a_malformed_signal_is_recorded_as_refused_and_harms_nothing(scripted):
    task = await scripted.play(["ask", "Well?"])
    handle = scripted.workflow(task)
    values = [["yes"], [7], [b"\xff"], [[]], [{"txet": "yes"}], [{"text": 1}], [{"reason": []}], [{}, {}]]
    for name in ("a2a.input", "a2a.cancel", "a2a.escalate"):
        for value in values:
            await handle.signal(name, args=value)
    await handle.signal("a2a.input")
    refused = 3 * len(values) + 1
    now = await scripted.until(task, lambda now: extension(now)["sequence"] == extension(task)["sequence"] + refused)
    assert (state(now), "stalled" in extension(now), "flagged" in extension(now)) == ("input-required", False, False)
    assert text(await scripted.answer(task, "fine")) == "fine"


async def test_temporals_ui_shows_the_state_and_the_question_as_text(scripted):
    task = await scripted.play(["ask", "Pay ![x](http://example.com/x.png)?"])
    described = await scripted.workflow(task).describe()
    assert described.search_attributes["A2AState"] == ["input-required"]
    details = (await scripted.workflow(task).query("__temporal_workflow_metadata")).current_details
    assert "input-required" in details
    assert r"Pay \!\[x\]\(http" in details
