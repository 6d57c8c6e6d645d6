"""`kg demo`."""

from kg.cli.shared import Json, show


def demo(json: Json = False) -> None:
    """Load a small graph, train TransE, and train a dialog model with and without the graph."""
    from training.demo.run import run_demo

    result = run_demo()
    if json:
        return show(result, json)
    print("\nValidation scores. The graph and dialogs are model-written, and training named no validation object.\n")
    show([{"model": name} | metrics for name, metrics in result["models"].items()], False)
    print(f"\nOne dialog. Caption: {result['example']['caption']}\n")
    show(result["example"]["rounds"], False)
    print("\nThe facts that kbgn-gcn was given in the last round:\n")
    show(result["example"]["facts"], False)
