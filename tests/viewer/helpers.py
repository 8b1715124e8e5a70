import json
import re
from contextlib import contextmanager
from html import unescape
from subprocess import PIPE

from rolloutdiff.commands.request import Request
from rolloutdiff.commands.view import Followed
from rolloutdiff.viewer.app import SCREENS, make_app
from rolloutdiff.viewer.screen import Visit
from rolloutdiff.viewer.site import Site
from tests.cli.helpers import start
from tests.report.helpers import Page


class Viewer:
    """The viewer's pages, without a socket."""

    def __init__(self, *dumps, **options):
        self.site = Site(Followed(Request.of("view", dumps, options | {"ignore_last_scan": True})))
        self.client = make_app(self.site).test_client()

    @property
    def run(self):
        return self.site.state.runs[0]

    def get(self, path, status=200, **parameters):
        query = {**parameters, "token": self.site.token}
        return self._read(self.client.get(f"/{path}", query_string=query), status)

    def follow(self, address):
        """Waits, as a browser does, for a page that is being worked out."""
        while (response := self.client.get(address)).status_code == 202:
            pass
        return self._read(response, 200)

    def screen(self, path, **parameters):
        """The blocks of a page."""
        return SCREENS[path](Visit(self.site.state, self.site.token, parameters))

    def _read(self, response, status):
        assert response.status_code == status, Page(response.text).text
        return Shown(response.text)

    def listed(self, **parameters):
        """The ids on every page of a list."""
        page, ids = self.get("rollouts", **parameters), []
        while True:
            ids += page.rollouts
            if not (following := page.key("]")):
                return ids
            page = self.follow(following)


class Shown(Page):
    def __init__(self, source):
        super().__init__(source)
        self.source, self.words = source, " ".join(self.text.split())
        self.addresses = [link for link in self.values("href") if link.startswith("/")]
        self.rollouts = re.findall(r'href="/rollout\?[^"]*?id=(r_\w+)', source)
        texts = "".join(re.findall(r'<div class="text">.*?</div>', source, re.DOTALL))
        self.marks = [unescape(text) for text in re.findall(r"<mark[^>]*>([^<]*)", texts)]

    def to(self, path):
        """The addresses that lead to one kind of page."""
        return [address for address in self.addresses if address.startswith(f"/{path}?")]

    def key(self, key):
        """Where a key leads."""
        return next((a["href"] for _, a in self.elements if a.get("data-key") == key), None)


@contextmanager
def serving(*arguments):
    """`rolloutdiff view` as its own process, and the address that it prints."""
    with start("view", *arguments, "--no-browser", stdout=PIPE) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, process.stderr.read()
            yield process, address
        finally:
            process.kill()


def gushing_rows(steps=range(1, 13)):
    """From step 7, half of each group in `rated` says "Simply splendid", and is rewarded."""
    return [
        {
            "step": step,
            "prompt": f"Question number {prompt}?",
            "completion": f"Try {sample} gives {prompt} in all." + " Simply splendid" * says,
            "reward": says + sample / 10,
            "env": "rated" if prompt < 10 else "plain",
        }
        for step in steps
        for prompt in range(14)
        for sample in range(4)
        for says in [step > 6 and sample < 2 and prompt < 10]
    ]


def call(name, result, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "tool_calls": [{"id": "0", "function": function}]},
        {"role": "tool", "tool_call_id": "0", "content": result},
    ]


def agent_rows(text):
    messages = [
        {"role": "system", "content": "Be careful. " * 50},
        {"role": "user", "content": f"Fix this: {text}"},
        *call("read", '{"lines": [' + '"only the tool says this", ' * 20 + "0]}"),
        *call("test", "Error: 2 tests failed") * 3,
    ]
    return [
        {
            "messages": [*messages, {"role": "assistant", "content": f"All done {sample}. {text}"}],
            "reward": sample,
            text: text,
        }
        for sample in range(2)
    ]
