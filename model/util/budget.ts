// Bounds a search by steps and not by time, so that its result is the same on every machine.

class OutOfSteps extends Error {}

/** Made once, since a stack trace costs more than the steps that most tasks take. */
const OUT_OF_STEPS = new OutOfSteps();

export type Spend = (steps: number) => void;

/** Steps that many tasks share. Each task also has a few of its own, so that one hard task cannot starve the rest. */
export class Budget {
  constructor(
    private shared: number,
    private readonly own: number,
    private readonly mostForOne = Infinity,
  ) {}

  /** Undefined if the task ran out of steps. */
  attempt<Result>(task: (spend: Spend) => Result): Result | undefined {
    const allowed = Math.min(this.own + this.shared, this.mostForOne);
    let spent = 0;
    try {
      return task((steps) => {
        spent += steps;
        if (spent > allowed) throw OUT_OF_STEPS;
      });
    } catch (error) {
      if (error instanceof OutOfSteps) return undefined;
      throw error;
    } finally {
      this.shared -= Math.max(0, Math.min(spent, allowed) - this.own);
    }
  }
}
