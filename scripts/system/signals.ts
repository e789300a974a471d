/** Turns off Node's default actions for signals that operators and logrotate send to servers. */

export function ignoreSignal(signal: NodeJS.Signals): void {
  process.on(signal, () => {});
}

/** On SIGUSR1 Node opens its inspector, through which any local user can run code in the process without a password. */
export function disableInspectorSignal(): void {
  ignoreSignal('SIGUSR1');
}
