"""Label texts with a language model, through any OpenAI-compatible endpoint.

    python examples/label_with_llm.py texts.txt train.jsonl --base-url URL --model NAME \\
        --label PER=人的姓名 --label LOC=城市、省或国家 --examples a-few.jsonl

The key is taken from OPENAI_API_KEY. Run it again to go on where it stopped.
`lattice build` reads the result, and places each mention in its text.
"""

import argparse
import json
import os
import sys
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from openai import BadRequestError, OpenAI, OpenAIError

from lattice import LatticeError, read_corpus

# Models copy well and count badly, so they are asked for mentions, and never for offsets.
# The shape is in the prompt because servers disagree about JSON schemas.
PROMPT = """Find the named entities in the user's text. The labels are:
{labels}

Answer in JSON, in this shape: {{"entities": [{{"text": "…", "label": "…"}}]}}
Copy each mention exactly. List the mentions in the order of the text, once for each time that
they stand there. If there are none, give an empty list."""
MAX_EXAMPLES = 10


def opening(labels: dict[str, str], examples: Path | None) -> list[Any]:
    """The messages that go before every text: the task, and some texts with their answers."""
    described = "\n".join(f"{label}: {meaning}" for label, meaning in labels.items())
    messages = [{"role": "system", "content": PROMPT.format(labels=described)}]
    for example in islice(read_corpus(examples), MAX_EXAMPLES) if examples else ():
        if example.entities is None:
            raise LatticeError("an example has no labels", "Give a labelled corpus.", examples)
        entities = [
            {"text": example.text[e.start : e.end], "label": e.label}
            for e in example.entities
            if e.label in labels
        ]
        answer = json.dumps({"entities": entities}, ensure_ascii=False)
        messages += [
            {"role": "user", "content": example.text},
            {"role": "assistant", "content": answer},
        ]
    return messages


def ask(client: OpenAI, model: str, messages: list[Any]) -> list[dict[str, str]] | str:
    """The mentions that the model lists, or else why its answer is of no use."""
    try:
        choice = client.chat.completions.create(
            model=model, messages=messages, temperature=0, response_format={"type": "json_object"}
        ).choices[0]
    except BadRequestError as error:  # too long, or filtered: every run would stop at this text
        print(f"Refused: {error}", file=sys.stderr)
        return "texts that the server refused"
    if choice.finish_reason != "stop":  # what is missing would be learned as no entity
        return f"answers that ended with {choice.finish_reason}"
    try:
        entities = json.loads(choice.message.content or "")["entities"]
        return [{key: entity[key].strip() for key in ("text", "label")} for entity in entities]
    except (ValueError, LookupError, TypeError, AttributeError):
        return "answers in another shape"


def finished(output: Path) -> set[str]:
    """The texts that an earlier run labelled. A line that it left half-written is removed."""
    *lines, last = (output.read_bytes() if output.exists() else b"").split(b"\n")
    texts = {json.loads(line)["text"] for line in lines if line.strip()}
    if last:
        try:
            texts.add(json.loads(last)["text"])
            with output.open("ab") as file:
                file.write(b"\n")
        except ValueError:
            if not b'{"text"'.startswith(last[:7]):
                raise
            os.truncate(output, output.stat().st_size - len(last))
    return texts


def label(arguments: argparse.Namespace, counts: Counter[str]) -> None:
    labels = dict(each.partition("=")[::2] for each in arguments.label)
    messages = opening(labels, arguments.examples)
    client = OpenAI(base_url=arguments.base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"))
    try:
        done = finished(arguments.output)
    except (ValueError, LookupError, TypeError):
        raise LatticeError("not a result of this script", "", arguments.output) from None
    with arguments.output.open("a", encoding="utf-8", buffering=1) as file:
        for text in (document.text for document in read_corpus(arguments.texts)):
            if text in done or not text.strip():
                continue
            answer = ask(client, arguments.model, [*messages, {"role": "user", "content": text}])
            if isinstance(answer, str):
                counts[f"{answer}, left for the next run"] += 1
                continue
            known = [entity for entity in answer if entity["label"] in labels]
            kept = [entity for entity in known if entity["text"] and entity["text"] in text]
            print(json.dumps({"text": text, "entities": kept}, ensure_ascii=False), file=file)
            done.add(text)
            counts["texts labelled"] += 1
            counts["mentions kept"] += len(kept)
            counts["mentions with an unknown label, dropped"] += len(answer) - len(known)
            counts["mentions that are not in their text, dropped"] += len(known) - len(kept)


def main() -> None:
    parser = argparse.ArgumentParser(description="Label texts with a language model.")
    parser.add_argument("texts", type=Path, help="any file that `lattice predict` reads")
    parser.add_argument("output", type=Path, help="JSON lines; a second run adds to them")
    parser.add_argument("--base-url", required=True, help="the texts are sent there")
    parser.add_argument("--model", required=True)
    parser.add_argument("--label", action="append", required=True, metavar="LABEL=MEANING")
    parser.add_argument("--examples", type=Path, help=f"a corpus; {MAX_EXAMPLES} texts are shown")
    counts: Counter[str] = Counter()
    try:
        label(parser.parse_args(), counts)
    except (LatticeError, OpenAIError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        for what, count in counts.items():
            print(f"{what}: {count:,}", file=sys.stderr)


if __name__ == "__main__":
    main()
