import re
from contextlib import contextmanager
from html import unescape
from subprocess import PIPE

from rolloutdiff.commands.request import Request
from rolloutdiff.commands.view import open_dumps
from rolloutdiff.viewer.app import make_app
from rolloutdiff.viewer.site import Site
from tests.cli.helpers import start
from tests.report.helpers import Page


class Viewer:
    """The viewer's pages, without a socket."""

    def __init__(self, *dumps, **options):
        self.site = Site(
            open_dumps(Request.of("view", dumps, options | {"ignore_last_scan": True}))
        )
        self.client = make_app(self.site).test_client()

    @property
    def run(self):
        return self.site.state.runs[0]

    def get(self, path, status=200, **parameters):
        query = {**parameters, "token": self.site.token}
        return self._read(self.client.get(f"/{path}", query_string=query), status)

    def follow(self, address):
        return self._read(self.client.get(address), 200)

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
        self.marks = [unescape(text) for text in re.findall(r"<mark[^>]*>([^<]*)", source)]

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
    """From step 7, half of each group in `rated` says "Simply splendid", and is paid for it."""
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


def agent_rows(text):
    def call(number, name, result):
        function = {"name": name, "arguments": "{}"}
        return [
            {"role": "assistant", "tool_calls": [{"id": str(number), "function": function}]},
            {"role": "tool", "tool_call_id": str(number), "content": result},
        ]

    messages = [
        {"role": "system", "content": "Be careful. " * 50},
        {"role": "user", "content": f"Mend this: {text}"},
        *call(0, "read", '{"lines": [' + '"only the tool says this", ' * 20 + "0]}"),
        *(turn for number in (1, 2, 3) for turn in call(number, "test", "Error: 2 tests failed")),
    ]
    return [
        {
            "messages": [*messages, {"role": "assistant", "content": f"All done {sample}. {text}"}],
            "reward": sample,
            text: text,
        }
        for sample in range(2)
    ]
