// The shapes of what the server sends: see serializers.py, and views.py and records.py in nital.project.

/** @typedef {[number, number]} Point x and y in the image's pixels */
/** @typedef {[number, number]} Range */
/** @typedef {{kind: string, analysis: string | null, points: Point[], radius_px?: number, phase?: number, value?: string | null, name?: string | null}} Edit */
/** @typedef {{name: string, label: string, colour: string, paths: Point[][], guides: Point[][], handles: Point[], anchor: Point, label_centre: Point}} Annotation */
/** @typedef {{name: string, kind: string, hint: string, sketch: Point[]}} TemplateEntry */
/** @typedef {{point: Point, score: number | null, is_checked: boolean}} CountMark */
/** @typedef {{id: number, name: string, colour: string, stroke_count: number}} PhaseClass */
/** @typedef {{state: string, step: string, done: number, total: number | null, error: string | null}} Task */
/** @typedef {{key: string, id: string, specimen: string, skipped_analyses: string[], edit_counts: Record<string, number>}} ImageSummary */
/** @typedef {{id: string, keys: string[], is_undecided: boolean}} Stack a file of many images */
/** @typedef {{image: string, sha256: string, size_bytes: number, page: number | null}} ImageIdentity */
/** @typedef {{directory: string, title: string, image_count: number, lines: string[], failed: string[]}} Run */
/** @typedef {{download_name: string, number: string, issue: number, is_draft: boolean}} CertificateRecord */
/** @typedef {{finished: string, certificate: string | null, record: CertificateRecord | null, verdict: string | null, runs: Run[]}} Report */
/** @typedef {{directory: string, name: string, details: string, opened: string}} RecentProject */
/** @typedef {{name: string, pixel_size_um: number, width: number, height: number}} Objective */
/** @typedef {{min?: number | null, max?: number | null, allowed?: string[] | null}} Limit */
/** @typedef {{key: string, title: string, values: (number | string | boolean | null)[]}} ObjectColumn */
/** @typedef {{columns: ObjectColumn[], centres: Point[], anchors: Point[]}} ObjectTable */
/** @typedef {{figures: Record<string, number | null>, by_class: Record<string, number | null>, is_current: boolean}} Score */
/** @typedef {{title: string, x_label: string, y_label: string, series: Record<string, [number, number | null][]>, markers: Record<string, number>}} Chart */
/** @typedef {{limits: number[], order: number[], histogram: number[]}} Thresholds */

/**
 * An edit or a settings patch in the outbox. `sessionId`, `directory` and `image` identify its project.
 * @typedef {object} PendingChange
 * @property {string} id
 * @property {number} time
 * @property {string} sessionId
 * @property {string} directory
 * @property {string} imageKey
 * @property {ImageIdentity | null} image
 * @property {Edit} [edit]
 * @property {object} [patch]
 * @property {boolean} isStored whether it is in the browser's storage
 * @property {boolean} [isImported]
 */

/**
 * A "click" is one point and a "line" two clicks or the ends of a drag. A "stroke" and an "outline" follow the pointer.
 * A "dab" is a click or a stroke, and an "area" the diagonal of a box or an outline.
 * @typedef {object} Tool
 * @property {string} name
 * @property {string} label
 * @property {string} key
 * @property {"click" | "line" | "stroke" | "outline" | "dab" | "area" | "points" | "pan"} gesture
 * @property {string} [hint]
 * @property {string[]} [choices]
 * @property {boolean} [has_radius]
 * @property {boolean} [needs_result]
 * @property {number} [point_count] of the gesture "points"; 0 for any number
 * @property {number} [minPoints]
 * @property {(points: Point[]) => Edit} [toEdit]
 * @property {(points: Point[], keys: {shiftKey: boolean, altKey: boolean}) => void} [finish]
 */

/** @typedef {Required<Pick<Tool, "name" | "label" | "gesture" | "hint" | "choices" | "has_radius">> & {analysis: string, needs_result: boolean}} ToolSpec */
/** @typedef {{name: string, hint: string, is_required: boolean, substitutes: string[], colour: string}} Role */

/**
 * @typedef {object} Status
 * @property {string} revision
 * @property {Record<string, Task | null>} training
 * @property {Task | null} run
 * @property {Task | null} survey
 * @property {(Task & {id: string, result: {key: string, notes: string[]} | null}) | null} composite
 * @property {number} measured_count
 * @property {Record<string, number>} uncertain_percent
 * @property {string | null} wait_notice
 * @property {boolean} is_receiving whether another program is writing an image
 * @property {string | null} export_error
 */

/**
 * @typedef {object} Settings
 * @property {PhaseClass[]} classes
 * @property {{pixel_size_um: number} | null} scale
 * @property {string} phase_method
 * @property {number[] | null} grey_limits
 * @property {Record<string, Record<string, any>>} options
 * @property {Record<string, Record<string, Limit | null>>} limits
 * @property {Record<string, string | null>} sample
 * @property {Record<string, any>} order
 */

/**
 * @typedef {object} OptionField
 * @property {string[]} path within the settings
 * @property {string} label
 * @property {string} description
 * @property {"boolean" | "choice" | "preset" | "number" | "text"} type
 * @property {boolean} is_list
 * @property {boolean} is_primary
 * @property {[any, string][]} choices
 * @property {any} default
 */

/**
 * @typedef {object} Analysis
 * @property {string} name
 * @property {string} title
 * @property {string} description
 * @property {boolean} is_used
 * @property {boolean} is_trained_here
 * @property {boolean} excludes_mount whether nital's finder of mount applies whatever is clicked
 * @property {string | null} missing_input
 * @property {string[]} edit_sources the analyses whose edits apply
 * @property {OptionField[]} options
 */

/**
 * @typedef {object} Project
 * @property {Status} status
 * @property {string} session_id
 * @property {string} directory
 * @property {string} name
 * @property {boolean} can_switch_project
 * @property {boolean} is_read_only
 * @property {boolean} can_undo
 * @property {boolean} can_redo
 * @property {string[]} read_errors
 * @property {{key: string, id: string, copy: {key: string, id: string} | null}[]} missing
 * @property {Settings} settings
 * @property {ImageSummary[]} images
 * @property {Analysis[]} analyses
 * @property {string | null} fixed_recipe
 * @property {{key: string, id: string}[]} removed
 * @property {Stack[]} stacks
 * @property {{name: string, description: string, files: string[], conflicts: string[], manual_kinds: string[], pixel_size_um: number | null}[]} recipes
 * @property {Report[]} reports
 * @property {{tile_px: number, colours: Record<string, string>, built_in_models: string[]}} constants
 * @property {{key: string | null, analysis: string | null}} [changed] by an undo or redo
 * @property {string[]} [unscaled] the images to which a scale bar's scale was not applied
 */

/**
 * @typedef {object} Micrograph
 * @property {string} key
 * @property {string} id
 * @property {ImageIdentity} identity
 * @property {number} width
 * @property {number} height
 * @property {number | null} pixel_size_um
 * @property {string | null} scale_source
 * @property {string | null} scale_bar_png in base 64: the bar that was read, with its ends marked
 * @property {boolean} has_own_scale
 * @property {boolean} has_info_bar
 * @property {boolean} simulated
 * @property {Range} initial_range
 * @property {Range} value_range
 * @property {Edit[]} edits
 */

/**
 * @typedef {object} QuantityRow
 * @property {string} key
 * @property {string} name
 * @property {string} label
 * @property {string} group
 * @property {string | null} colour
 * @property {boolean} is_headline
 * @property {boolean} is_text
 * @property {number | string | null} value
 * @property {string} text
 * @property {string} interval_text
 * @property {number | null} more_fields_needed
 * @property {string | null} verdict
 */

/**
 * @typedef {object} Specimen
 * @property {string} name
 * @property {number} image_count
 * @property {number} measured_count
 * @property {boolean} is_complete
 * @property {boolean} is_stale
 * @property {string | null} verdict
 * @property {string[]} notes
 * @property {QuantityRow[]} rows
 */

/**
 * @typedef {object} View
 * @property {"none" | "preview" | "final"} source
 * @property {[number, number, number, number]} window
 * @property {string | null} overlay
 * @property {number} opacity
 * @property {QuantityRow[]} rows
 * @property {{colour: string, label: string}[]} legend
 * @property {Chart[]} charts
 * @property {string | null} cause
 * @property {string | null} missing_input
 * @property {string | null} alert
 * @property {boolean} needs_scale
 * @property {boolean} has_objects
 * @property {ToolSpec[]} tools
 * @property {Role[]} roles
 * @property {boolean} is_refused whether nothing was segmented
 * @property {number} edit_count how many of the image's edits it has
 * @property {Annotation[]} annotations
 * @property {TemplateEntry[]} template
 * @property {{marks: CountMark[], is_confirmed: boolean, is_grid: boolean, colours: Record<string, string>} | null} count
 * @property {string | null} route
 * @property {string[]} notes
 * @property {Score | null} score
 * @property {Thresholds | null} thresholds
 * @property {Point[]} hints
 * @property {[string, Point][]} examples the good and bad clicks that count
 * @property {Record<string, [number, number]> | null} example_counts good and bad, by image key
 * @property {string[] | null} command
 */

export {};
