"""The real agent programs, pointed at a scripted API, and the turns that make each one act.

Each is set up in the test's scratch home with a fake key. Whatever else it would fetch is switched
off, and the scripted API, which forwards nothing, is its proxy.
"""

import json
import os
from pathlib import Path

from support.scripted_api import Turn, say, structured, tool

QUESTION, OPTIONS = "Which colour?", ("red", "blue")


class Program:
    model = None
    usd = None
    """What one request costs on `model`."""
    low_effort = None
    """How a request shows `effort: low`."""

    def __init__(self, api):
        self.api, self.home = api, Path(os.environ["HOME"])
        self.env = {"HTTPS_PROXY": api.url, "NO_PROXY": "127.0.0.1"}
        self.set_up()

    def agent(self, **keys):
        return {"backend": self.backend, "model": self.model, "env": self.env, **keys}

    def play(self, *turns):
        """Serve these turns in order, and then the last again. One may be a function."""
        turns = list(turns)

        def script(asked):
            turn = turns.pop(0) if len(turns) > 1 else turns[0]
            return turn(asked) if callable(turn) else turn

        self.api.script = script

    def write_home(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def asking(self):
        return say(json.dumps({"ask_user": {"text": QUESTION, "options": OPTIONS}}))

    def returning(self, value):
        return say(json.dumps(value))


class ClaudeCode(Program):
    backend, model, usd = "claude", "sonnet", 0.003
    low_effort = '"effort": "low"'

    def set_up(self):
        self.env |= self.api.claude_env

    def running(self, command):
        return tool("Bash", command=command)

    def writing(self, path, line):
        return tool("Write", file_path=str(path), content=f"{line}\n")

    def asking(self):
        options = [{"label": label, "description": label} for label in OPTIONS]
        asked = {"question": QUESTION, "header": "Colour", "options": options, "multiSelect": False}
        return tool("AskUserQuestion", questions=[asked])

    def returning(self, value):
        return structured(value)


class Codex(Program):
    """`gpt-5.5` calls its tools directly. The default model calls them from JavaScript."""

    backend, model, usd = "codex", "gpt-5.5", 0.008
    low_effort = '"effort": "low"'

    def set_up(self):
        self.env["OPENAI_API_KEY"] = "fake"
        self.configure()

    def configure(self, more="", retries=0):
        """With `retries` of None, it uses its built-in provider."""
        url = f'"{self.api.url}/v1"'
        provider = f"""
            model_provider = "scripted"
            model_providers.scripted.name = "scripted"
            model_providers.scripted.base_url = {url}
            model_providers.scripted.env_key = "OPENAI_API_KEY"
            model_providers.scripted.request_max_retries = 0
            model_providers.scripted.stream_max_retries = {retries}
        """
        common = f'chatgpt_base_url = "{self.api.url}"\nanalytics.enabled = false\n'
        chosen = f"openai_base_url = {url}\n" if retries is None else provider
        self.write_home(".codex/config.toml", common + chosen + more)

    def running(self, command, **more):
        return tool("exec_command", cmd=command, **more)

    def writing(self, path, line):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n"
        return Turn(calls=(("apply_patch", patch),))

    def asking(self):
        return tool("ask_user", question=QUESTION, options=OPTIONS)


class Gemini(Program):
    backend, model, usd = "gemini", "gemini-2.5-pro", 0.00225
    low_effort = '"thinkingBudget": 1024'

    def set_up(self):
        self.env |= {"GEMINI_API_KEY": "fake", "GOOGLE_GEMINI_BASE_URL": self.api.url}
        self.configure()

    def configure(self, **more):
        settings = {"privacy": {"usageStatisticsEnabled": False}, "general": {"maxAttempts": 1}}
        self.write_home(".gemini/settings.json", f"// Tests\n{json.dumps(settings | more)}")

    def running(self, command, **more):
        return tool("run_shell_command", command=command, **more)

    def writing(self, path, line):
        return tool("write_file", file_path=str(path), content=f"{line}\n")


class Opencode(Program):
    backend, model, usd = "opencode", "scripted/chosen", 0.003
    low_effort = '"reasoning_effort": "low"'

    def set_up(self):
        self.api.tools_only = True
        model = {
            "tool_call": True,
            "limit": {"context": 100_000, "output": 4000},
            "cost": {"input": 2, "output": 10},
            "variants": {"low": {"reasoningEffort": "low"}},
        }
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.api.url}/v1", "apiKey": "fake"},
            "models": {"usual": model, "chosen": model},
        }
        config = {
            "model": "scripted/usual",
            "small_model": "scripted/usual",
            "enabled_providers": ["scripted"],
            "share": "disabled",
            "snapshot": False,
            "provider": {"scripted": provider},
        }
        off = "AUTOUPDATE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD CLAUDE_CODE EXTERNAL_SKILLS"
        self.env |= {
            **{f"OPENCODE_DISABLE_{name}": 1 for name in off.split()},
            "OPENCODE_PURE": 1,
            "OPENCODE_CONFIG_CONTENT": config,
            "OPENCODE_MODELS_URL": self.api.url,
            "npm_config_registry": self.api.url,
        }

    def running(self, command, **more):
        return tool("bash", command=command, description="Run it", **more)

    def writing(self, path, line):
        return tool("write", filePath=str(path), content=f"{line}\n")
