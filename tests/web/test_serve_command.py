import json
import signal

import httpx2

from support import eventually

FLOW = """
import asyncio, os

async def work(ledger):
    with open(ledger, "a") as file:
        file.write(f"{os.getpid()}\\n")
    if os.environ.get("HANG"):
        await asyncio.Event().wait()

async def flow(ctx, ledger: str):
    await ctx.step(work, ledger)
"""


def test_serve_resumes_a_killed_run_but_not_one_stopped_by_ctrl_c(workspace, ledger):
    workspace.write("job.py", FLOW)
    server = workspace.spawn("serve", "--port", "0", "--json")
    url = json.JSONDecoder().decode(server.stdout.readline())["url"]

    def stopped_by(number):
        job = workspace.spawn("run", "job.py:flow", "-i", f"ledger={ledger}", env={"HANG": "1"})
        eventually(lambda: str(job.pid) in ledger.lines)
        job.send_signal(number)
        job.wait()
        return str(job.pid)

    pids = [stopped_by(signal.SIGINT), stopped_by(signal.SIGKILL)]
    with httpx2.Client(verify=False, trust_env=False) as http:
        http.get(url)
        listing = httpx2.URL(url).join("/api/runs")
        wanted = ["COMPLETE", "INTERRUPTED"]
        eventually(lambda: [run["status"] for run in http.get(listing).json()] == wanted)
        *earlier, resumed = ledger.lines
        assert (earlier, resumed in (*pids, str(server.pid))) == (pids, False)

        with http.stream("GET", listing.join("live?topics=runs")):  # an open page does not keep it
            server.send_signal(signal.SIGINT)
            rest, complaints = server.communicate()
    assert (server.returncode, rest) == (130, "")
    assert "Traceback" not in complaints
