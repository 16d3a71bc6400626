"""Who shares a batch, who waits for whom, and who is turned away."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import wraps

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lattice.serving.queues import BATCH, SIZES, Queues
from tests.serving.servers import PATIENCE


def in_a_loop(test):
    @wraps(test)
    def run(**values):
        with ThreadPoolExecutor(1) as thread:  # a browser's loop may be running in this one
            thread.submit(asyncio.run, asyncio.wait_for(test(**values), PATIENCE)).result()

    return run


async def blocked(held, text="等", capacity=10**6):
    """Queues whose thread for texts of this size is in the middle of a batch."""
    queues = Queues(held, capacity)
    first = queues.submit([text])
    assert await asyncio.to_thread(held.reached.wait, PATIENCE)
    return queues, first


@in_a_loop
async def test_requests_that_wait_together_share_a_batch(held, dictionary):
    queues, _ = await blocked(held)
    requests = [["北京"], [], ["", "李白在上海"], ["杜甫"]]
    answers = list(map(queues.submit, requests))
    held.release.set()
    assert await asyncio.gather(*answers) == list(map(dictionary, requests))
    assert held.batches == [["等"], ["北京", "", "李白在上海", "杜甫"]]


@in_a_loop
async def test_a_long_text_holds_up_neither_a_sentence_nor_a_paragraph(held):
    queues, long = await blocked(held, "等" * (SIZES[1] + 1))
    for text in ("北京", "北京" * SIZES[0]):
        assert (await queues.submit([text]))[0].entities
    assert not long.done()


@in_a_loop
async def test_requests_of_many_texts_take_turns(held):
    queues, _ = await blocked(held, "等" * (SIZES[1] + 1))
    answers = [queues.submit([name * (BATCH // 2)] * n) for name, n in [("甲", 10), ("乙", 6)]]
    held.release.set()
    assert list(map(len, await asyncio.gather(*answers))) == [10, 6]
    assert "".join(batch[0][0] for batch in held.batches) == "等甲乙甲乙甲乙甲甲"


@in_a_loop
async def test_a_full_queue_refuses_until_there_is_room(held):
    queues, _ = await blocked(held, capacity=5)
    abandoned = queues.submit(["北京", "", "李"])
    with pytest.raises(asyncio.QueueFull):
        queues.submit(["杜甫"])
    assert await queues.submit(["京" * 600])  # another queue, and an empty one
    abandoned.cancel()
    later = queues.submit(["杜甫"])
    held.release.set()
    assert (await later)[0].entities
    assert held.batches[2:] == [["杜甫"]]
    assert await queues.submit(["京" * 50])  # so all of its room has come back


@in_a_loop
async def test_a_failure_reaches_only_its_own_request(held):
    queues, _ = await blocked(held)
    answers = [queues.submit([text]) for text in ("北京", "坏", "李白")]
    held.release.set()
    results = await asyncio.gather(*answers, return_exceptions=True)
    assert list(map(type, results)) == [list, KeyError, list]


@settings(max_examples=20)
@given(lengths=st.lists(st.lists(st.sampled_from([0, 1, 300, 3000, 11_000]), max_size=5)))
@in_a_loop
async def test_each_request_gets_its_own_answers_in_order(lengths):
    requests = [[f"{i}{j}"[:n].ljust(n) for j, n in enumerate(r)] for i, r in enumerate(lengths)]
    assert await asyncio.gather(*map(Queues(list, 10**7).submit, requests)) == requests
