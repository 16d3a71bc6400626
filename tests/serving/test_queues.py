"""Who shares a batch, who waits for whom, and who is turned away."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lattice.serving.queues import BATCH, SIZES, Busy, Queues
from tests.serving.servers import PATIENCE


def blocked(held, text="等", capacity=10**6):
    """Queues whose thread for texts of this size is in the middle of a batch."""
    queues = Queues(held, capacity)
    first = queues.submit([text])
    assert held.reached.wait(PATIENCE)
    return queues, first


def test_requests_that_wait_together_share_a_batch(held, dictionary):
    queues, _ = blocked(held)
    requests = [["北京"], [], ["", "李白在上海"], ["杜甫"]]
    answers = list(map(queues.submit, requests))
    held.release.set()
    assert [answer.result(PATIENCE) for answer in answers] == list(map(dictionary, requests))
    assert held.batches == [["等"], ["北京", "", "李白在上海", "杜甫"]]


def test_a_long_text_holds_up_neither_a_sentence_nor_a_paragraph(held):
    queues, long = blocked(held, "等" * (SIZES[1] + 1))
    for text in ("北京", "北京" * SIZES[0]):
        assert queues.submit([text]).result(PATIENCE)[0].entities
    assert not long.done()


def test_requests_of_many_texts_take_turns(held):
    queues, _ = blocked(held, "等" * (SIZES[1] + 1))
    answers = [queues.submit([name * (BATCH // 2)] * n) for name, n in [("甲", 10), ("乙", 6)]]
    held.release.set()
    assert [len(answer.result(PATIENCE)) for answer in answers] == [10, 6]
    assert "".join(batch[0][0] for batch in held.batches) == "等甲乙甲乙甲乙甲甲"


def test_a_full_queue_refuses_until_there_is_room(held):
    queues, _ = blocked(held, capacity=5)
    abandoned = queues.submit(["北京", "", "李"])
    with pytest.raises(Busy):
        queues.submit(["杜甫"])
    assert queues.submit(["京" * 600]).result(PATIENCE)  # another queue, and an empty one
    abandoned.cancel()
    later = queues.submit(["杜甫"])
    held.release.set()
    assert later.result(PATIENCE)[0].entities
    assert held.batches[2:] == [["杜甫"]]
    assert queues.submit(["京" * 50]).result(PATIENCE)  # so all of its room has come back


def test_a_failure_reaches_only_its_own_request(held):
    queues, _ = blocked(held)
    answers = [queues.submit([text]) for text in ("北京", "坏", "李白")]
    held.release.set()
    assert [bool(answer.exception(PATIENCE)) for answer in answers] == [False, True, False]


@settings(max_examples=20)
@given(st.lists(st.lists(st.sampled_from([0, 1, 300, 3000, 11_000]), max_size=5), max_size=8))
def test_each_request_gets_its_own_answers_in_order(lengths):
    requests = [[f"{i}{j}"[:n].ljust(n) for j, n in enumerate(r)] for i, r in enumerate(lengths)]
    answers = list(map(Queues(list, 10**6).submit, requests))
    assert [answer.result(PATIENCE) for answer in answers] == requests
