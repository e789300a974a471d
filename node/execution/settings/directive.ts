/** One directive from a file or the command line, and the error that cites its location. */

export interface Directive {
  /** In lower case. */
  readonly name: string;
  readonly args: readonly string[];
  /** The prefix of an error message: "node.conf:12" or "Command line". */
  readonly location: string;
}

export type ConfigErrorCode =
  | 'include-cycle'
  | 'invalid-encoding'
  | 'invalid-rename'
  | 'invalid-user'
  | 'invalid-value'
  | 'missing-password'
  | 'syntax'
  | 'too-large'
  | 'too-many-includes'
  | 'unknown-setting'
  | 'unreadable-file'
  | 'unsupported'
  | 'wrong-arity';

/** An invalid configuration, which aborts startup. The message is one line: the location, the cause and the fix. */
export class ConfigError extends Error {
  readonly code: ConfigErrorCode;
  /** The message without its location, and not escaped. */
  readonly problem: string;

  constructor(code: ConfigErrorCode, location: string, problem: string) {
    // A name or a path is user input, and must not inject line breaks or terminal escape sequences.
    super(`${location}: ${problem}`.replace(/\p{Cc}/gu, (control) => encodeURIComponent(control)));
    this.code = code;
    this.problem = problem;
  }
}
