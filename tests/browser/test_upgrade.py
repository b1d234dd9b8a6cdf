from playwright.sync_api import expect

from ctxlab.store import Store
from tests.browser.driving import Dashboard, serving
from tests.importer.test_upgrading import CREDENTIAL, released_database


def test_an_old_database_is_rebuilt_once_another_import_has_finished(browser, tmp_path):
    path = released_database(tmp_path / "old.duckdb")
    with serving(tmp_path, "--db", str(path)) as address, Dashboard(browser, address) as app:
        app.open().see("An earlier version of ctxlab read")
        with Store(path).database.exclusive():
            app.page.get_by_role("button", name="Rebuild").click()
            app.see("Waiting for another import")
        app.settle().see("Rebuilt 6 sessions")
        expect(app.main).not_to_contain_text("An earlier version")
    assert CREDENTIAL not in path.read_bytes()
