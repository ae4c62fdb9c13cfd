"""Journals that a workflow could have written."""

from datetime import UTC, datetime, timedelta
from functools import partial

from hypothesis import strategies as st

from a2a_temporal.journal import entries as e
from a2a_temporal.journal.callers import ANONYMOUS
from a2a_temporal.journal.entries import DelegationRecord
from a2a_temporal.journal.fold import apply, begin
from a2a_temporal.protocol.errors import Cause
from a2a_temporal.protocol.states import ENDINGS, State

START = datetime(2030, 1, 1, tzinfo=UTC)

names = st.sampled_from("abc")
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
    max_leaves=3,
)
parts = st.lists(
    st.fixed_dictionaries({"text": st.text(max_size=4)}) | st.fixed_dictionaries({"data": values}),
    min_size=1,
    max_size=2,
)
messages = st.fixed_dictionaries({"messageId": names, "role": st.just("ROLE_USER"), "parts": parts})
artifacts = st.fixed_dictionaries(
    {"artifactId": names, "parts": parts}, optional={"metadata": st.dictionaries(names, values, max_size=2)}
)
endings = st.builds(e.Ended, state=st.sampled_from(sorted(ENDINGS)), message=st.none() | messages)
anytime = st.one_of(
    st.builds(e.Chunk, artifact=artifacts, append=st.booleans(), lastChunk=st.booleans()),
    st.builds(e.Working, message=st.none() | messages),
    st.builds(e.Accepted, message=messages, key=st.none() | names),
    st.builds(e.Refused, cause=st.just(Cause.INVALID_PARAMS), reason=names, key=names),
    st.builds(e.Retracted, artifactId=names),
    st.builds(e.CancelRequested),
    st.builds(e.Flagged, reason=names),
    st.builds(e.Guarded, uncancelable=st.booleans()),
    st.builds(e.EffectBegun, step=names),
    st.builds(e.Trimmed, keep=st.integers(1, 2)),
    st.builds(e.DelegationStep, delegation=st.builds(DelegationRecord, id=names, remote=names, used=st.booleans())),
)
questions = st.builds(e.Question, id=names, prompt=messages, purpose=st.sampled_from(["input", "auth"]))


def opened():
    origin = e.TaskOrigin(agent="agent", context_id="context", caller=ANONYMOUS)
    message = {"messageId": "first", "role": "ROLE_USER", "parts": [{"text": "hi"}]}
    return e.Opened(sequence=1, at=START, task_id="task", origin=origin, message=message)


@st.composite
def journals(draw, ended=False):
    entries = [opened()]
    task = begin(entries[0])

    def add(entry):
        entry.sequence, entry.at = task.sequence + 1, START + timedelta(seconds=draw(st.integers(0, 9)))
        entries.append(entry)
        apply(task, entry.model_copy(deep=True))

    for _ in range(draw(st.integers(0, 12))):
        choices = [anytime]
        if task.question:
            about = {"questionId": task.question.id}
            choices += [
                st.builds(partial(e.Accepted, **about), message=messages, by=names),
                st.builds(partial(e.Withdrawn, **about)) | st.builds(partial(e.Reassigned, **about), assignee=names),
            ]
        elif task.state is State.WORKING:
            choices.append(st.builds(e.Asked, question=questions))
        else:
            choices.append(st.builds(e.Working))
        add(draw(draw(st.sampled_from(choices))))
    if ended or draw(st.booleans()):
        add(draw(endings))
    return entries
