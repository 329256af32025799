// The list of finished runs with their certificates: issuing, verifying and comparing them, and the lab's register.

/** @import {Report, Run} from "./types.js" */
import { getErrorMessage, getFileUrl, request } from "./api.js";
import { submitChange } from "./changes.js";
import { createField, openDialog } from "./dialog.js";
import { createHint, createLink, h, showToast } from "./dom.js";
import { formatCount } from "./format.js";
import { openLabDialog } from "./lab.js";
import { getSettings, state, updateState } from "./store.js";

/** @param {string | null} verdict */
const createVerdictTag = (verdict) => !!verdict && h("span", { class: `tag ${verdict}` }, verdict);

export function createReportList() {
  const { reports, directory } = state.project;
  const compared = state.comparedRuns.toSorted().map((run) => ["run", run]);
  return [
    h(
      "div",
      { class: "row wide" },
      h("h2", { class: "grow" }, "Certificates and reports"),
      compared.length > 0 &&
        h("a", { href: `api/comparison?${new URLSearchParams(compared)}`, target: "_blank" }, "Compare the ticked"),
      createLink("Register…", openRegisterDialog),
    ),
    reports.length
      ? createHint(`Kept in ${directory}/nital/results`)
      : h("p", { class: "soft" }, "None yet. Choose what to measure and run it: the certificate will appear here."),
    ...reports.map(createReport),
  ];
}

/** @param {Report} report @param {number} index */
function createReport({ finished, certificate, record, verdict, runs }, index) {
  /** @param {string} suffix */
  function getUrl(suffix) {
    const url = getFileUrl("results", ...(certificate ?? "").replace(/\.pdf$/, suffix).split("/"));
    return record ? `${url}?${new URLSearchParams({ filename: record.download_name.replace(/\.pdf$/, suffix) })}` : url;
  }
  const isIssued = !!record && !record.is_draft;
  const run = certificate?.split("/")[0] ?? "";
  return h(
    "div",
    { class: "run stack" },
    h(
      "div",
      { class: "row" },
      h("strong", {}, finished),
      createVerdictTag(verdict),
      !certificate && h("span", { class: "tag inconclusive", title: "There is no certificate" }, "incomplete"),
      h("span", { class: "grow" }),
      !!certificate &&
        h("a", { class: index ? "button" : "button primary", href: getUrl(".pdf") }, "Certificate (PDF)"),
    ),
    !!certificate &&
      h(
        "div",
        { class: "row wide small issue" },
        h(
          "span",
          { class: "grow" },
          isIssued ? `Number ${record.number}, issue ${record.issue}` : record ? "A draft, until it is issued" : "",
        ),
        isIssued && h("a", { href: getUrl(".lims.csv") }, "LIMS CSV"),
        isIssued && h("a", { href: getUrl(".lims.json") }, "JSON"),
        isIssued && createLink("Verify", () => openVerificationDialog(run)),
        createLink(isIssued ? "Amend…" : "Issue…", () => openIssueDialog(run, isIssued ? record.number : null)),
      ),
    runs.map(createRun),
  );
}

/** @param {Run} run */
function createRun({ directory, title, image_count: imageCount, lines, failed }) {
  const getUrl = (/** @type {string} */ file) => getFileUrl("results", directory, file);
  const isCompared = state.comparedRuns.includes(directory);
  const comparedRuns = isCompared
    ? state.comparedRuns.filter((run) => run !== directory)
    : [...state.comparedRuns, directory];
  const onchange = () => updateState({ comparedRuns });
  return h(
    "div",
    {},
    h(
      "div",
      { class: "row wide" },
      h(
        "label",
        { class: "row grow", title: "Tick runs to compare their specimens" },
        h("input", { type: "checkbox", checked: isCompared, "aria-label": `Compare ${directory}`, onchange }),
        h("strong", {}, `${title}, ${formatCount(imageCount, "image")}`),
      ),
      h("a", { href: getUrl("report.html"), target: "_blank" }, "Open report"),
      h("a", { href: getUrl("results.xlsx") }, "Excel"),
      h("a", { href: getUrl("fields.csv") }, "CSV"),
    ),
    lines.map(createHint),
    failed.map((line) => h("p", { class: "note error" }, line)),
    failed.length > 0 &&
      imageCount > 0 &&
      createHint("Add a file again under its name to replace it, or remove it under Specimens."),
  );
}

/** @param {string} run the first of a certificate's @param {string | null} issuedNumber */
async function openIssueDialog(run, issuedNumber) {
  const lab = await request("lab").catch((error) => showToast(getErrorMessage(error)));
  if (!lab) return;
  if (!lab.name) return openLabDialog(() => openIssueDialog(run, issuedNumber));
  const { order, sample } = getSettings();
  const approver = h("input", { type: "text", required: true, value: sample.approver ?? "" });
  const number = h("input", {
    type: "text",
    value: issuedNumber ?? order.number ?? "",
    placeholder: "made from the date",
  });
  const reason = h("input", {
    type: "text",
    required: !!issuedNumber,
    placeholder: "only if it replaces an earlier issue",
  });
  const password = h("input", { type: "password", autocomplete: "off" });
  async function submit() {
    await submitChange("settings", {
      sample: { approver: approver.value.trim() },
      order: { number: number.value.trim() || null },
    });
    await submitChange(`reports/${encodeURIComponent(run)}/issue`, {
      reason: reason.value,
      key_password: password.value || null,
    });
  }
  openDialog(
    issuedNumber ? "Amend the certificate" : "Issue the certificate",
    [
      createHint("It takes the order’s details as they are now, and enters the lab’s register for good."),
      createField("Approved by", approver),
      createField("Number", number),
      createField("Reason", reason),
      lab.has_key && createField("Password of the signing key", password),
    ],
    { label: "Issue", submit },
  );
}

/** @param {string} run */
async function openVerificationDialog(run) {
  /** @type {{subject: string, status: string, text: string}[] | void} */
  const findings = await request(`reports/${encodeURIComponent(run)}/verification`).catch((error) =>
    showToast(getErrorMessage(error)),
  );
  if (!findings) return;
  const title = findings.some(({ status }) => status === "wrong")
    ? "The certificate does not hold"
    : "The certificate holds";
  const classes = /** @type {Record<string, string>} */ ({ ok: "small", wrong: "note error" });
  openDialog(
    title,
    findings.map(({ subject, status, text }) => h("p", { class: classes[status] ?? "note" }, `${subject}: ${text}`)),
  );
}

function openRegisterDialog() {
  const [search, list] = [h("input", { type: "text" }), h("div", { class: "specimen-list" })];
  /** @param {Record<string, string>} issue */
  const createRow = ({ number, issue, date, customer, order, verdict, reason }) =>
    h(
      "div",
      { class: "row", title: reason ?? "" },
      h("a", { href: `api/register/pdf?${new URLSearchParams({ number, issue })}` }, `${number}, issue ${issue}`),
      h("span", { class: "grow name small" }, [date, customer, order].filter(Boolean).join(" · ")),
      createVerdictTag(verdict),
    );
  async function showIssues() {
    const text = search.value;
    const rows = await request(`register?${new URLSearchParams({ search: text })}`).then(
      (issues) => (issues.length ? issues.map(createRow) : [createHint("No certificate was found.")]),
      (error) => [createHint(getErrorMessage(error))],
    );
    if (text === search.value) list.replaceChildren(...rows);
  }
  search.oninput = showIssues;
  search.onkeydown = (event) => event.key !== "Enter";
  showIssues();
  openDialog("Issued certificates", [createField("Search", search), list]).classList.add("wide");
}
