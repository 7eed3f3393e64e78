"""`make large-refiner`: the refiner of `best`, from the same examples as the default's."""

from functools import partial

from training import loop, refiner

if __name__ == "__main__":
    loop.train(
        "large_refiner",
        refiner.example,
        partial(refiner.loss, name="large_refiner"),
        continuing={"examples": 4000, "steps": 3000, "batch": 6, "rate": 6e-5},
        afresh={"examples": 20_000, "steps": 40_000, "batch": 48, "rate": 1e-3},
    )
