use comfy_table::{CellAlignment, LineStyle, Table, TableStyle};

const STYLE: TableStyle = TableStyle::new().header_separator(LineStyle::none().fill('-'));

/// Prints figures under a title. The first column names the rows.
pub fn print_table(
    title: &str,
    header: impl IntoIterator<Item = impl ToString>,
    rows: impl IntoIterator<Item = Vec<String>>,
) {
    let mut table = Table::new();
    table.load_style(STYLE).set_header(Vec::from_iter(header)).add_rows(rows);
    for column in table.column_iter_mut() {
        if column.index == 0 {
            column.set_padding((0, 0));
        } else {
            column.set_padding((3, 0)).set_cell_alignment(CellAlignment::Right);
        }
    }
    println!("{title}\n\n{}\n", table.trim_fmt());
}
