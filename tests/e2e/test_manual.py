"""The examples of the README and of the manual run as they are written."""

import json
import re
import shlex
import subprocess

import pytest
import yaml

from harness import (
    BINARY,
    ROOT,
    Process,
    cli,
    database,
    environment,
    free_port,
    merge,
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
    assert (
        json.loads(blocks("docs/mcp.md", "json")[0])["mcpServers"]["shop"]["args"] == server["args"]
    )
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


def examples(page):
    """What the page's YAML blocks say together."""
    together = {}
    for block in blocks(page, "yaml"):
        together = merge(together, yaml.safe_load(block))
    return together


def run_commands(s, page):
    """Run a page's shell blocks in the deployment's folder. Its `env` stands in for `export`."""
    port, outputs = str(free_port()), []
    env = s.env | {f"SLUICE_{name}_LISTEN": f"127.0.0.1:{port}" for name in ("ADMIN", "MCP")}
    shell = environment(env | {"BINARY": BINARY, "no_proxy": "127.0.0.1"})
    script = re.sub(r"\b946[56]\b", port, "".join(blocks(page, "sh")))
    for command in re.split(r"\n(?! )", script.strip()):
        if command.endswith("&"):
            process = s.spawn(*shlex.split(command)[1:-1], env=env)
            process.wait_for(lambda process=process: "listening" in process.log, "its port")
        elif not command.startswith("export "):
            command = 'sluice() { "$BINARY" "$@"; }; ' + command.replace(" --follow", "")
            done = subprocess.run(
                ["sh", "-c", command], env=shell, cwd=s.folder, capture_output=True, text=True
            )
            assert done.returncode == 0, (command, done.stdout, done.stderr)
            outputs.append(done.stdout)
    return outputs


def test_the_managing_page(sluice):
    env = {"SHOP_URL": database("postgres", SHOP).url, "SLUICE_ADMIN_TOKEN": unique("t" * 32)}
    s = sluice(workers=0, env=env)
    added, attached, checked, *_, granted = run_commands(s, "docs/managing.md")
    assert "public.orders" in added and "agents.reporter" in attached
    assert "ok    database shop" in checked
    assert json.loads(granted)["databases"]["shop"]["since_version"] == 1


@pytest.fixture(scope="module")
def documented(module_sluice):
    """The policy of the tools page, behind the settings of the MCP page."""
    db = database(
        "postgres",
        "CREATE TABLE orders (id int PRIMARY KEY, email text, status text, total numeric)",
        "INSERT INTO orders VALUES (1, 'ada', 'open', 5), (2, 'ada', 'paid', 100), (3, 'bob', 'paid', 499)",
    )
    writer = {"databases": {"shop": {"allow_write": True}}}
    policy = merge(examples("docs/tools.md"), {"agents": {"reporter": writer}})
    env = {"MCP_TOKEN": unique("t" * 32)}
    return module_sluice(
        {"shop": db.entry(writable=True)}, config=examples("docs/mcp.md"), env=env, **policy
    )


def test_the_tools_page(documented):
    [job] = [job for job in map(json.loads, blocks("docs/tools.md", "json")) if "tool" in job]
    assert [row[0] for row in documented.result(**job, agent="support")["rows"]] == [3, 2]
    assert documented.result("my_orders", agent="support", user="ada")["rows"] == [[1, "5"]]
    assert (
        documented.error("sql_query", {"query": "SELECT 1"}, agent="support")["code"]
        == "access_denied"
    )
    names, definitions, prompt = run_commands(documented, "docs/tools.md")
    assert "shop_orders_read" in names and "`shop`" in prompt
    assert "my_orders" in [tool["function"]["name"] for tool in json.loads(definitions)["tools"]]


def test_the_mcp_page(documented):
    [answer] = run_commands(documented, "docs/mcp.md")
    assert json.loads(json.loads(answer)["result"]["content"][0]["text"])["rows"] == [[1]]
    params = json.loads(blocks("docs/mcp.md", "json")[1])
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    for _ in range(2):
        documented.cli("mcp", "--agent", "reporter", input=request + "\n")
    writes = documented.audit(tool=params["name"], outcome="ok")
    assert [record.get("replayed") for record in writes] == [None, True]


def test_the_audit_page(documented):
    job = documented.send(
        "sql_query", {"query": "DELETE FROM orders"}, agent="reporter", user="ada"
    )
    documented.wait(job)
    errors, on_orders, *_, verdict = run_commands(documented, "docs/audit.md")
    assert job in errors and job in on_orders and job in (documented.folder / "ada.csv").read_text()
    assert verdict.startswith("OK")


def test_the_vault_page_is_valid(sluice):
    shown = examples("docs/vault.md")
    s = sluice(shown["databases"], workers=0, config={"vault": shown["vault"]})
    assert s.cli("db", "list", "--json").json["databases"][0]["kept_in"] == "vault"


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
