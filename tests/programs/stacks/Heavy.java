public class Heavy {
    static double heavyWork(int rounds) {
        double x = 1;
        for (int i = 0; i < rounds; i++) x = x * 0.9999999 + 1e-9;
        return x;
    }

    public static void main(String[] words) {
        double sum = 0;
        for (int i = 0; i < 300; i++) sum += heavyWork(1000000);
        System.out.println(ProcessHandle.current().pid() + " " + sum);
    }
}
