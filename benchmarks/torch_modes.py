"""Times the model of torch_baseline.py in one of PyTorch's execution modes.

    python -m benchmarks.torch_modes --mode=compile+graph --task=train --device=cuda

`graph` captures the whole step, with its optimizer, as one CUDA graph. The inputs stay on the
device. Prints one line of JSON.
"""

import argparse
import json
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks import torch_baseline
from benchmarks.timing import measure_seconds_per_call
from benchmarks.turns import wait_for_turn

# The `torch.compile` mode of each, if it has one.
MODES = {
    "eager": None,
    "graph": None,
    "compile": "default",
    "compile+graph": "default",
    "reduce-overhead": "reduce-overhead",
    "max-autotune+graph": "max-autotune-no-cudagraphs",
}


def make_step(arguments: argparse.Namespace) -> Callable[[], Tensor]:
    training, dtype = arguments.task == "train", getattr(torch, arguments.dtype)
    device, batch, captured = arguments.device, arguments.batch, arguments.mode.endswith("graph")
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    model = torch_baseline.HieCoAtt(arguments.attention, arguments.channels)
    model.to(device, torch.float32 if training else dtype).train(training)
    optimizer = torch.optim.RMSprop(model.parameters(), 4e-4, 0.99, 1e-8, capturable=captured)
    compile_mode = MODES[arguments.mode]
    forward = torch.compile(model, mode=compile_mode) if compile_mode else model
    features = torch.rand(batch, torch_baseline.REGIONS, arguments.channels).to(device, dtype)
    tokens = torch_baseline.random_questions(batch).to(device)
    labels = torch.randint(torch_baseline.ANSWERS, (batch,), device=device)
    mixed = training and dtype == torch.bfloat16

    def step() -> Tensor:
        optimizer.zero_grad()
        with torch.set_grad_enabled(training), torch.autocast(device, torch.bfloat16, mixed):
            loss = cross_entropy(forward(features, tokens), labels)
        if training:
            loss.backward()
            optimizer.step()
        return loss.detach()

    return capture_graph(step) if captured else step


def capture_graph(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):  # Compiles, and allocates the optimizer's state.
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        loss = step()

    def replay(_owner_of_the_captured_tensors: object = step) -> Tensor:
        graph.replay()
        return loss

    return replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=list(MODES), default="eager")
    parser.add_argument("--attention", choices=["alternating", "parallel"], default="alternating")
    parser.add_argument("--task", choices=["train", "infer"], default="train")
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--channels", type=int, default=2048)
    parser.add_argument("--batch", type=int, default=300)
    parser.add_argument("--steps", type=int, default=50, help="in each round")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()

    step = make_step(arguments)
    for _ in range(min(3, arguments.steps)):
        step().item()
    wait_for_turn()
    seconds = measure_seconds_per_call(step, Tensor.item, arguments.steps, rounds=3)
    print(json.dumps({"questions_per_s": arguments.batch / seconds}))


if __name__ == "__main__":
    main()
