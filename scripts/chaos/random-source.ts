/** The source of a run's random choices. Scenarios receive it as `dice`. */
import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { mersenne } from 'pure-rand/generator/mersenne';

export class RandomSource {
  /** Returns an integer from `min` to `max`, inclusive. */
  readonly between: (min: number, max: number) => number;

  constructor(drawInteger: RandomSource['between']) {
    this.between = drawInteger;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.between(0, items.length - 1)];
  }

  shuffle<T>(items: readonly T[]): T[] {
    const remaining = [...items];
    return items.map(() => remaining.splice(this.between(0, remaining.length - 1), 1)[0]);
  }

  /** Returns an independent source, for a consumer whose timing-dependent draws must not affect other consumers. */
  fork(): RandomSource {
    return createSeededRandom(this.between(0, 2 ** 31 - 1));
  }
}

export function createSeededRandom(seed: number): RandomSource {
  const generator = mersenne(seed);
  return new RandomSource((min, max) => uniformInt(generator, min, max));
}
