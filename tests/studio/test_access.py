import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from redmark.models.images import png_bytes
from redmark.storage import accounts
from redmark.storage.accounts import Role
from redmark.studio.web import access, demo, logins
from redmark.studio.web.server import ROUTES
from tests.support.data import Annotator, fill, items, noise, said
from tests.support.metadata import SECRET, stored_with_metadata
from tests.support.scripted import PASSES, ScriptedHost, ScriptedVerifier, fails

PASSWORD = "correct horse"


@pytest.fixture
def team(workspace, serve):
    fill(workspace, [{"annotations": [said(True)]}, {}])
    for role in Role:
        accounts.add_user(workspace, role.value, PASSWORD, role)
    return serve(ScriptedHost(ScriptedVerifier(fails(5, 5, 30, 30), fails(5, 5, 30, 30), PASSES)))


def logged_in(studio, name=None):
    client = httpx.Client(base_url=studio.url)
    if name:
        assert client.post("/login", data={"username": name, "password": PASSWORD}).status_code == 200
    return client


def test_every_route_checks_the_role(team, workspace):
    clients = {role: logged_in(team, role) for role in (None, *Role)}
    for method, path, needed, _ in (route for routes in ROUTES for route in routes.declared):
        address = "/redmark" + path.format(
            name=items(workspace)["i0"].image if "images" in path or "thumb" in path else "job", item=1, loop="x"
        )
        for role, client in clients.items():
            status = client.request(method, address, json={} if method == "POST" else None).status_code
            assert status == 401 if role is None else (status == 403) == (not role.includes(needed)), (
                role,
                path,
                status,
            )
            assert status < 500
    assert {path for routes in ROUTES for _, path, role, _ in routes.declared if role is Role.ANNOTATOR} == {
        "/me", "/models", "/images/{name}", "/desk/sync", "/desk/cards", "/desk/history",
        "/objects/prepare", "/objects/find",
    }  # fmt: skip
    assert clients[Role.REVIEWER].get("/redmark/jobs/export/file").status_code == 403
    for path in (
        "/config",
        "/gradio_api/info",
        "/gradio_api/queue/status",
        f"/gradio_api/file={workspace.folder}/redmark.db",
    ):
        assert clients[None].get(path).status_code == 401
    assert clients[Role.ADMIN].get(f"/gradio_api/file={workspace.folder}/redmark.db").status_code == 403
    assert clients[Role.ANNOTATOR].post("/gradio_api/upload", files={"files": b"x"}).status_code == 403


def test_every_gradio_event_refuses_an_annotator(team):
    client, events = logged_in(team, "annotator"), {index: event for index, event in team.page.fns.items() if event.fn}
    assert len(events) > 20
    for index, event in events.items():
        assert event.fn.role is not Role.ANNOTATOR
        data = [getattr(part, "value", None) for part in event.inputs]
        client.post(
            "/gradio_api/queue/join", json={"data": data, "fn_index": index, "session_hash": "all"}
        ).raise_for_status()
    results = [
        json.loads(line[5:])
        for line in client.get("/gradio_api/queue/data?session_hash=all", timeout=60).text.splitlines()
        if "process_completed" in line
    ]
    assert len(results) == len(events)
    assert all("That needs the" in result["output"]["error"] for result in results)


def test_the_http_api_with_gradio_client(team, workspace, tmp_path):
    noise().save(picture := tmp_path / "new.png")
    admin, reviewer = (
        Client(team.url, auth=(name, PASSWORD), verbose=False, download_files=tmp_path)
        for name in ("admin", "reviewer")
    )
    assert set(admin.view_api(return_format="dict")["named_endpoints"]) == {
        "/add_items",
        "/verify",
        "/refine",
        "/export",
    }
    assert admin.predict(files=[handle_file(picture)], prompt="a cat", api_name="/add_items")["added"] == 1
    assert reviewer.predict(image=handle_file(picture), prompt="a cat", api_name="/verify")["boxes"][0]["bbox"] == [
        5,
        5,
        30,
        30,
    ]
    final, trace = reviewer.predict(image=handle_file(picture), prompt="a cat", rounds=2, api_name="/refine")
    assert trace["passed"]
    assert Path(final).read_bytes().startswith(b"\x89PNG")
    assert "train.jsonl" in zipfile.ZipFile(admin.predict(format="sft", api_name="/export")).namelist()
    with pytest.raises(AppError, match="needs the admin role"):
        reviewer.predict(format="jsonl", api_name="/export")
    with pytest.raises(AppError, match="no export format"):
        admin.predict(format="nope", api_name="/export")


def test_a_save_is_credited_to_the_login_and_never_to_a_name_that_the_page_sends(team, workspace):
    client = logged_in(team, "annotator")
    assert Annotator(workspace, "annotator").card["pk"] == 2
    request = {
        "desk": "d",
        "saves": [{"id": "s", "item": 2, "answer": True, "annotator": "admin", "kind": "answer", "source": "model"}],
    }
    assert (
        client.post("/redmark/desk/sync", json={"owner": f"{workspace.id}:admin", "request": request}).status_code
        == 403
    )
    client.post(
        "/redmark/desk/sync", json={"owner": f"{workspace.id}:annotator", "request": request}
    ).raise_for_status()
    assert items(workspace)["i1"].stored_truth == {"answer": True, "annotator": "annotator"}
    forged = {"desk": "d", "saves": [{"id": "t", "item": 1, "answer": False, "kind": "review"}]}
    assert (
        "t"
        in client.post("/redmark/desk/sync", json={"owner": f"{workspace.id}:annotator", "request": forged}).json()[
            "refused"
        ]
    )


def test_passwords_are_hashed_guessing_is_slowed_and_a_change_signs_out(team, workspace, monkeypatch):
    monkeypatch.setattr(access, "_FRESH_SECONDS", 0)
    client = logged_in(team, "reviewer")
    stored = b"".join(path.read_bytes() for path in workspace.folder.glob("redmark.db*"))
    assert b"$argon2id$" in stored
    assert PASSWORD.encode() not in stored
    assert next(iter(client.cookies.values())).encode() not in stored
    accounts.change_user(workspace, "reviewer", password="another one")
    assert client.get("/redmark/me").status_code == 401
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: client.post("/login", data={"username": "admin", "password": "wrong"}), range(10)))
    assert "Wait a minute" in client.post("/login", data={"username": "admin", "password": PASSWORD}).text


def test_without_accounts_only_this_machines_own_pages_get_in(serve):
    client = logged_in(serve())
    assert client.get("/redmark/me").json()["role"] == "admin"
    assert client.get("/redmark/me", headers={"host": "rebound.example"}).status_code == 403
    assert (
        client.post(
            "/redmark/desk/examples", json={}, headers={"sec-fetch-site": "cross-site", "sec-fetch-mode": "cors"}
        ).status_code
        == 403
    )
    assert (
        client.post("/redmark/desk/examples", content="{}", headers={"content-type": "text/plain"}).status_code == 400
    )
    assert client.get("/redmark/images/..%2Fredmark.db").status_code in (400, 404)


@pytest.mark.parametrize("arguments", [["--host", "0.0.0.0"], ["--share"]])
def test_any_other_bind_needs_accounts(redmark, arguments):
    assert "redmark user add" in redmark("serve", *arguments, code=1).err


def test_the_user_command(redmark):
    redmark("user", "add", "ada", "--password", PASSWORD)
    redmark("user", "add", "bob", "--password", PASSWORD)
    assert redmark("user", "list", "--json").json["users"] == [
        {"name": "ada", "role": "admin"},
        {"name": "bob", "role": "annotator"},
    ]
    assert "at least 8" in redmark("user", "add", "cid", "--password", "short", code=1).err
    assert "only admin" in redmark("user", "remove", "ada", code=1).err
    redmark("user", "role", "bob", "admin")
    redmark("user", "remove", "ada")
    assert "--yes" in redmark("user", "remove", "bob", code=1).err
    redmark("user", "remove", "bob", "--yes")
    assert "must be an admin" in redmark("user", "add", "eve", "--role", "reviewer", "--password", PASSWORD, code=1).err


def test_demo_visitors_are_kept_apart_limited_and_forgotten(serve, tmp_path, monkeypatch):
    studio = serve(demo=True)
    one, other = (Client(studio.url, auth=("", ""), verbose=False, download_files=tmp_path) for _ in range(2))
    noise().save(picture := tmp_path / "private.png")
    assert one.predict(files=[handle_file(picture)], prompt="private", api_name="/add_items")["added"] == 1
    exported = [
        zipfile.ZipFile(client.predict(format="jsonl", api_name="/export")).read("items.jsonl")
        for client in (one, other)
    ]
    assert [(text.count(b"\n"), b"private" in text) for text in exported] == [(13, True), (12, False)]
    image = f"{studio.url}/redmark/{json.loads(exported[0].splitlines()[-1])['image']}"
    assert [httpx.get(image, cookies=client.cookies).status_code for client in (one, other)] == [200, 404]

    with pytest.raises(AppError, match="switched off in the demo"):
        one.predict(format="sft", model="/etc", api_name="/export")
    monkeypatch.setattr(demo, "MAX_BYTES", 1000)
    with pytest.raises(AppError, match="yours is full"):
        one.predict(image=handle_file(picture), prompt="x", api_name="/refine")
    folders = [workspace.folder for workspace, _ in studio.access.demo._visits.values()]
    monkeypatch.setattr(demo, "IDLE_SECONDS", -1)
    assert httpx.get(image, cookies=one.cookies).status_code == 401
    assert not any(folder.exists() for folder in folders)


def test_a_demo_visitor_cannot_fill_the_disk_or_the_queue(serve, tmp_path, monkeypatch):
    studio = serve(demo=True)
    one, other = (Client(studio.url, auth=("", ""), verbose=False, download_files=tmp_path) for _ in range(2))
    with pytest.raises(AppError, match="not addresses"):
        one.predict(image=handle_file(f"{studio.url}/favicon.ico"), prompt="x", api_name="/verify")

    monkeypatch.setattr(demo, "MAX_BYTES", 1000)
    with pytest.raises(AppError, match="too large for the demo"):
        one.predict(format="hub", api_name="/export")

    def upload(client, size):
        return httpx.post(f"{studio.url}/gradio_api/upload", files={"files": b"x" * size}, cookies=client.cookies)

    monkeypatch.setattr(demo, "MAX_GRADIO_BYTES", 100_000)
    assert [upload(client, 60_000).status_code for client in (one, one, other)] == [200, 503, 200]
    with pytest.raises(AppError, match="Wait a few minutes"):
        one.predict(format="jsonl", api_name="/export")
    monkeypatch.setattr(demo, "MAX_GRADIO_CALLS", 3)
    assert [upload(other, 1).status_code for _ in range(3)] == [200, 200, 503]


def test_wrong_passwords_count_by_account_and_never_lock_out_its_own_browser(team, monkeypatch):
    def attempt(client, name="admin", password="wrong", **options):
        return client.post("/login", data={"username": name, "password": password}, **options)

    owner = logged_in(team, "admin")
    owner.post("/logout")
    stranger = logged_in(team, "annotator")  # whose own pass must not help
    for number in range(logins.TRIES):
        assert "is wrong" in attempt(stranger, headers={"x-forwarded-for": f"10.0.0.{number}"}).text
    assert "Wait a minute" in attempt(stranger, " admin ", PASSWORD).text
    for name in ("admin\0", "ad\0min", "Admin"):
        assert attempt(stranger, name, PASSWORD).status_code == 401
    assert attempt(owner, password=PASSWORD).status_code == 200
    monkeypatch.setattr(logins, "TRIES_SECONDS", 0)
    assert attempt(logged_in(team), password=PASSWORD).status_code == 200


def test_an_upload_opens_only_for_the_visitor_who_made_it(serve):
    studio = serve(demo=True)
    owner, other = (logged_in(studio, "visitor") for _ in range(2))
    [path] = owner.post("/gradio_api/upload", files={"files": ("é 1.png", png_bytes(noise()))}).json()
    for link in (f"/gradio_api/file={path}", f"/gradio_api/file/{path}"):
        assert [client.get(link).status_code for client in (owner, other)] == [200, 403]
    [index] = [index for index, event in studio.page.fns.items() if event.api_name == "add_items"]
    data = [[{"path": path, "meta": {"_type": "gradio.FileData"}}], "mine now"]
    for client, expected in ((other, "not yours"), (owner, '"added":1')):
        client.post("/gradio_api/queue/join", json={"data": data, "fn_index": index, "session_hash": expected[:3]})
        assert expected in client.get("/gradio_api/queue/data", params={"session_hash": expected[:3]}).text


def test_verifying_through_the_api_stores_nothing(team, workspace, tmp_path):
    before = set(workspace.images.folder.rglob("*"))
    noise(seed=77).save(tmp_path / "passing.png")
    client = Client(team.url, auth=("reviewer", PASSWORD), verbose=False)
    assert client.predict(image=handle_file(tmp_path / "passing.png"), prompt="x", api_name="/verify")["boxes"]
    assert set(workspace.images.folder.rglob("*")) == before


def test_a_browser_gets_no_metadata_even_from_an_image_that_was_stored_with_it(team, workspace):
    name = stored_with_metadata(workspace, "JPEG")
    client = logged_in(team, "reviewer")
    for kind in ("images", "thumbnails"):
        reply = client.get(f"/redmark/{kind}/{name}")
        assert reply.headers["content-type"] == "image/jpeg"
        assert SECRET.encode() not in reply.content
