export interface Finding {
  readonly status: 'ok' | 'warning' | 'failed' | 'skipped';
  readonly detail: string;
  /** What to do about a warning or a failure. */
  readonly remedy?: string;
}

/** A step fails by throwing, and the error's hint becomes the remedy. */
export type Step = () => Finding | Promise<Finding>;

export const ok = (detail: string): Finding => ({ status: 'ok', detail });

export const warning = (detail: string, remedy: string): Finding => ({ status: 'warning', detail, remedy });
