import asyncio
import weakref

from hoplight.server.batching import Batcher, call_each


def test_an_idle_thread_lets_go_of_its_last_request_and_the_model_in_it():
    async def serve_one():
        batcher, is_freed = Batcher(call_each, 1, 1, 1), asyncio.Event()

        def request():
            return "answer"

        weakref.finalize(request, asyncio.get_running_loop().call_soon_threadsafe, is_freed.set)
        async with batcher:
            assert await batcher.submit(request) == "answer"
            del request
            await asyncio.wait_for(is_freed.wait(), 20)

    asyncio.run(serve_one())
