/** The clock of a run, and the log of its injected faults. */

export interface Fault {
  readonly text: string;
  readonly fromMs: number;
  /** Undefined while the fault is active. */
  toMs?: number;
}

export class FaultLog {
  readonly faults: Fault[] = [];
  /** One description per process that exited unexpectedly, with its last log lines. */
  readonly crashes: string[] = [];
  private originMs = performance.now();

  get nowMs(): number {
    return performance.now() - this.originMs;
  }

  startClock(): void {
    this.originMs = performance.now();
  }

  /** Records the start of a fault, and returns a function that records its end. */
  begin(text: string): () => void {
    const fault: Fault = { text, fromMs: this.nowMs };
    this.faults.push(fault);
    return () => {
      fault.toMs ??= this.nowMs;
    };
  }

  /** Records an instantaneous event. */
  mark(text: string): void {
    this.begin(text)();
  }
}
