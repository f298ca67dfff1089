"""The examples of the README and of the protocol and configuration pages run as they are written."""

import json
import re
import shlex

import pytest

from harness import (
    BINARY,
    ROOT,
    Process,
    cli,
    database,
    environment,
    free_port,
    new_folder,
    shared,
    unique,
    wait_until,
)

SHOP = (ROOT / "packaging/trial/shop.sql").read_text()
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "tests/README.md"]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", ["README.md", "docs/protocol.md"])
def test_each_job_gets_the_reply_that_is_shown(sluice, page):
    s = sluice({"shop": database("sqlite", SHOP)}, agents={"reporter": {"databases": {"shop": {}}}})
    messages = [json.loads(block) for block in blocks(page, "json")]
    shown = {message["id"]: message for message in messages if "ok" in message}
    answered = s.send_jobs(message for message in messages if "tool" in message)
    assert answered and answered == list(shown)
    for job_id in answered:
        assert s.wait(job_id) | {"elapsed_ms": 0} == shown[job_id] | {"elapsed_ms": 0}


def test_the_readme_reads_ones_own_database():
    env = {"SHOP_URL": database("postgres", SHOP).url}
    [call] = [block.splitlines()[1] for block in blocks("README.md", "sh") if "export" in block]
    assert "500" in cli(*shlex.split(call)[1:], env=env).stdout

    server = json.loads(blocks("README.md", "json")[-1])["mcpServers"]["shop"]
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}) + "\n"
    listed = cli(*server["args"], env=env, input=request).json["result"]["tools"]
    assert "sql_query" in [tool["name"] for tool in listed]


def test_the_first_setup(cleanup):
    folder = new_folder("first")
    for block in blocks("docs/configuration.md", "yaml"):
        (folder / block.split()[1]).write_text(block)
    env = {
        "SHOP_URL": database("postgres", SHOP).url,
        "SLUICE_QUEUE_URL": shared("redis").url,
        "SLUICE_QUEUE_PREFIX": unique("first"),
        "SLUICE_WORKER_LISTEN": f"127.0.0.1:{free_port()}",
    }
    check, worker, call = (
        shlex.split(line)[1:] for line in blocks("docs/configuration.md", "sh")[0].splitlines()
    )
    assert "shop" in cli(*check, env=env, cwd=folder).stdout
    process = Process([BINARY, worker[0]], folder / "log", env=environment(env), cwd=folder)
    cleanup.callback(process.stop)
    wait_until(lambda: "worker_started" in process.log)
    assert cli(*call, env=env, cwd=folder).stdout.split()[:4] == ["id", "name", "city", "1"]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


@pytest.mark.parametrize(
    "source", ["worker/config.c", "policy/document_database.c", "policy/document_agent.c"]
)
def test_every_setting_is_in_the_manual(source):
    manual = "".join(page.read_text() for page in PAGES)
    keys = re.findall(r'\{ "(\w+)", SETTING_(?!SECTION)', (ROOT / source).read_text())
    assert keys and [key for key in keys if not re.search(rf"[`.]{key}`|\b{key}:", manual)] == []
