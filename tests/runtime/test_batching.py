import asyncio

from oncue.runtime.batching import Batcher


def sizes_of(arrivals):
    """Of the batches, when one item comes at each round of the event loop."""
    sizes = []

    def work(items):
        sizes.append(len(items))
        return items

    async def run():
        batcher, answers = Batcher(work), []
        for number in range(arrivals):
            answers.append(batcher(number))
            await asyncio.sleep(0)
        assert await asyncio.gather(*answers) == list(range(arrivals))

    asyncio.run(run())
    return sizes


def test_requests_close_behind_each_other_share_a_trip():
    assert sizes_of(20) == [20]


def test_a_steady_stream_does_not_hold_the_first_for_ever():
    assert sizes_of(1000)[0] < 100
