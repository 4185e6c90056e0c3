"""A live run on real sockets, which a test drives from its own thread."""

from contextlib import closing

from fringeline import Receiver, Sender
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.control import ControlClient, ControlServer
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.run.live import LiveRun


class DrivenRun(LiveRun):
    def __init__(self, stack, pipeline, folder):
        self.sender = stack.enter_context(Sender(ANY_PORT))
        self.receiver = stack.enter_context(Receiver(self.sender.endpoint))
        self.server = stack.enter_context(closing(ControlServer(ANY_PORT, Access())))
        client = ControlClient(ANY_PORT, self.server.endpoint, Access())
        self.client = stack.enter_context(closing(client))
        super().__init__(pipeline, self.receiver, None, self.server, folder)
        stack.callback(self.close)
        assert self.sender.wait_for_receiver(10)

    def feed(self, frames):
        """Puts frames through, one at a time."""
        for frame in frames:
            self.sender.send(frame)
            self.run(lambda done: done + self.receiver.counts.rejected == self.sender.sent)

    def ask(self, do, **settings):
        self.client.send(do, **settings)
        return self.answer()

    def answer(self):
        """Runs until a command is answered. Returns the refusal, which is empty if it worked."""
        answers = [None]
        self.run(lambda done: answers[-1] is not None or answers.append(self.client.answer()))
        return answers[-1]
